/* Turns code whose bytes are in the recording into patches. */
#include "util/image/kinds.h"
#include "util/image/machine_state.h"

static uint64_t code_end(const struct written_code *code)
{
	return code->address + code->size;
}

static bool is_valid(const struct written_code *code)
{
	return code->address < code_end(code);
}

/* How many bytes of @code, from @address on, @region has too. It is all that it has, or none. */
static size_t count_same(const struct region *region, const struct written_code *code,
			 uint64_t address)
{
	const uint8_t *bytes;
	size_t size = region ? region_code(region, address, &bytes) : 0;

	size = min_u64(size, code_end(code) - address);
	if (!size ||
	    memcmp(bytes, (const uint8_t *)code->bytes + (address - code->address), size) != 0)
		return 0;
	return size;
}

static bool is_there(const struct space *space, const struct written_code *code)
{
	size_t same = 0;

	for (uint64_t address = code->address; address < code_end(code); address += same) {
		same = count_same(space_find(space, space->versions.count - 1, address), code,
				  address);
		if (!same)
			return false;
	}
	return true;
}

static struct image *origin_image(struct machine *machine, const char *origin)
{
	struct identity identity = identity_of_file(origin, NULL);

	return image_of_nothing(machine->images, origin, &identity,
				error_create("%s does not have that code", origin));
}

static const struct region *create_patch(struct machine *machine, const struct written_code *code,
					 const struct region *mapped)
{
	uint64_t offset = code->address;
	struct image *base;

	if (code->name) {
		base = origin_image(machine, code->origin);
	} else if (mapped) {
		base = mapped->image;
		offset = region_offset(mapped, code->address);
	} else {
		base = image_of_anonymous(machine->images, code->pid);
	}

	struct image *patch =
		image_of_patch(machine->images, base, offset, code->bytes, code->size, code->name);

	return region_intern(&machine->regions, patch, code->address, code_end(code), offset);
}

void machine_write_code(struct machine *machine, const struct written_code *code, uint64_t time)
{
	if (!is_valid(code))
		return;

	struct space *space = machine_space(machine, code->pid);
	const struct region *mapped = space_find_mapped(space, code->address);

	if (count_same(mapped, code, code->address) == code->size)
		space_unwrite(space, code->address, code_end(code), time);
	else if (code->name || !is_there(space, code))
		space_write(space, create_patch(machine, code, mapped), time);
}

void machine_poke_text(struct machine *machine, const struct written_code *code,
		       const void *old_bytes, size_t old_size, uint64_t time)
{
	const struct region *mapped =
		space_find_mapped(machine_space(machine, code->pid), code->address);

	/* The image is from some other moment. The first poke tells what was there until then. */
	if (mapped && !table_find(&machine->poked, &code->address))
		image_overwrite(mapped->image, region_offset(mapped, code->address), old_bytes,
				old_size);
	table_insert(&machine->poked, &code->address);
	machine_write_code(machine, code, time);
}
