#include "util/etm/snapshot.h"

#include <dirent.h>
#include <libgen.h>
#include <unistd.h>

#include "util/base/file.h"
#include "util/base/units.h"
#include "util/etm/ini.h"

#define INDEX_NAME "snapshot.ini"
#define DEVICE_LIMIT 4096
#define BUFFER_LIMIT 4096
/* Of all devices together, since the list may name one large file again and again. */
#define DEVICE_BYTES_LIMIT (32 * MIB)
/* Where STMTCSR and ITM_TCR have their trace id. */
#define SOFTWARE_TRACE_ID_SHIFT 16

struct loader {
	struct etm_snapshot *snapshot;
	char *directory;
	struct ini index, metadata;
	ARRAY(struct ini) devices;
	size_t device_bytes;
};

static bool has_prefix(const char *text, const char *prefix)
{
	return !strncasecmp(text, prefix, strlen(prefix));
}

/* The path of @name in @directory, in another case if only that exists. */
static char *find_in_directory(const char *directory, const char *name)
{
	char *path = xasprintf("%s/%s", directory, name);
	DIR *entries = access(path, F_OK) ? opendir(directory) : NULL;

	if (!entries)
		return path;
	for (struct dirent *entry; (entry = readdir(entries));) {
		if (!strcasecmp(entry->d_name, name)) {
			free(path);
			path = xasprintf("%s/%s", directory, entry->d_name);
			break;
		}
	}
	closedir(entries);
	return path;
}

/* Snapshots are often written on Windows, where paths have no case and either separator. */
static char *find_file(const char *directory, const char *name)
{
	AUTO_FREE char *parts = xstrdup(name);
	char *path = xstrdup(*name == '/' ? "" : directory);

	for (char *rest = parts, *part; (part = strsep(&rest, "/\\"));) {
		if (*part && strcmp(part, ".") != 0) {
			AUTO_FREE char *parent = path;

			path = find_in_directory(parent, part);
		}
	}
	return path;
}

static char *snapshot_directory(const char *path)
{
	AUTO_FREE char *copy = xstrdup(path);
	const char *slash = strrchr(path, '/');

	return xstrdup(strcasecmp(slash ? slash + 1 : path, INDEX_NAME) ? path : dirname(copy));
}

bool etm_is_snapshot(const char *path)
{
	AUTO_FREE char *directory = snapshot_directory(path);
	AUTO_FREE char *index = find_file(directory, INDEX_NAME);

	return *path && !access(index, F_OK);
}

static struct error *read_ini(const struct loader *loader, const char *name, struct ini *ini)
{
	AUTO_FREE char *path = find_file(loader->directory, name);

	return ini_read(ini, path);
}

/* The name, class or type of a device, or "". */
static const char *device_property(const struct ini *device, const char *key)
{
	const struct ini_entry *entry = ini_find(device, "device", key);

	return entry ? entry->value : "";
}

/* @section is a view of the file with the entries of one heading alone: headings may repeat. */
static struct error *add_dump(const struct loader *loader, const struct ini *section,
			      struct etm_core *core)
{
	const char *heading = section->entries.items->section;
	struct etm_dump dump = {};
	const char *file, *address;

	if (core->dumps.count == ETM_DUMP_LIMIT)
		return error_create("%s: more than %d memory dumps", section->path, ETM_DUMP_LIMIT);
	TRY(ini_require(section, heading, "file", &file));
	TRY(ini_require(section, heading, "address", &address));
	TRY(ini_number(section, heading, "address", &dump.address));
	TRY(ini_number(section, heading, "offset", &dump.offset));
	TRY(ini_number(section, heading, "length", &dump.size));
	dump.path = find_file(loader->directory, file);
	array_push(&core->dumps, dump);
	return NULL;
}

static struct error *add_dumps(const struct loader *loader, const struct ini *device,
			       struct etm_core *core)
{
	for (size_t first = 0, end = 0; first < device->entries.count; first = end) {
		struct ini_entry *entries = device->entries.items;

		while (end < device->entries.count &&
		       entries[end].section == entries[first].section)
			end++;

		struct ini section = { .path = device->path,
				       .entries = { .items = entries + first,
						    .count = end - first } };

		if (has_prefix(entries[first].section, "dump"))
			TRY(add_dump(loader, &section, core));
	}
	return NULL;
}

/* From a type such as Cortex-M4 or ARMv7-R. */
static enum etm_profile core_profile(const char *type)
{
	if (strcasestr(type, "-M"))
		return ETM_PROFILE_M;
	return strcasestr(type, "-R") ? ETM_PROFILE_R : ETM_PROFILE_A;
}

static struct error *add_device(struct loader *loader, const char *file)
{
	if (loader->devices.count == DEVICE_LIMIT)
		return error_create("%s: more than %d devices", loader->index.path, DEVICE_LIMIT);
	array_push(&loader->devices, (struct ini){});

	struct ini *device = array_last(&loader->devices);

	TRY(read_ini(loader, file, device));
	loader->device_bytes += device->size;
	if (loader->device_bytes > DEVICE_BYTES_LIMIT)
		return error_create("%s: the files of its devices are over the limit of %s",
				    loader->index.path, format_size(DEVICE_BYTES_LIMIT).text);
	if (strcasecmp(device_property(device, "class"), "core") != 0)
		return NULL;
	array_push(&loader->snapshot->cores,
		   (struct etm_core){ .name = xstrdup(device_property(device, "name")),
				      .profile = core_profile(device_property(device, "type")) });
	return add_dumps(loader, device, array_last(&loader->snapshot->cores));
}

static bool find_protocol(const char *type, enum etm_protocol *protocol)
{
	static const struct {
		const char *prefix;
		enum etm_protocol protocol;
	} types[] = {
		{ "ETM3", ETM_PROTOCOL_ETMV3 }, { "ETMv3", ETM_PROTOCOL_ETMV3 },
		{ "ETM4", ETM_PROTOCOL_ETMV4 }, { "ETMv4", ETM_PROTOCOL_ETMV4 },
		{ "PTM", ETM_PROTOCOL_PTM },	{ "PFT", ETM_PROTOCOL_PTM },
		{ "ETE", ETM_PROTOCOL_ETE },
	};

	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		if (has_prefix(type, types[i].prefix)) {
			*protocol = types[i].protocol;
			return true;
		}
	}
	return false;
}

static struct error *read_registers(const struct ini *device, struct etm_unit *unit)
{
	bool old = unit->protocol < ETM_PROTOCOL_ETMV4;
	uint32_t trace_id = 0;
	const struct {
		const char *name;
		uint32_t *value;
		bool needed;
	} registers[] = {
		{ old ? "ETMTRACEIDR" : "TRCTRACEIDR", &trace_id, true },
		{ "ETMCR", &unit->etmcr, old },
		{ "ETMCCER", &unit->etmccer, old },
		{ "ETMIDR", &unit->etmidr, old },
		{ "TRCCONFIGR", &unit->trcconfigr, !old },
		{ "TRCIDR0", &unit->trcidr0, !old },
		{ "TRCIDR1", &unit->trcidr1, false },
		{ "TRCIDR2", &unit->trcidr2, !old },
		{ "TRCIDR8", &unit->trcidr8, false },
		{ "TRCDEVARCH", &unit->trcdevarch, false },
	};

	for (size_t i = 0; i < ARRAY_SIZE(registers); i++) {
		const char *text;
		uint64_t value = 0;

		if (registers[i].needed)
			TRY(ini_require(device, "regs", registers[i].name, &text));
		TRY(ini_number(device, "regs", registers[i].name, &value));
		*registers[i].value = value;
	}
	unit->trace_id = trace_id & ETM_TRACE_ID_MASK;
	return NULL;
}

static void attach_core(const struct loader *loader, const char *source, struct etm_unit *unit)
{
	const struct etm_snapshot *snapshot = loader->snapshot;

	array_for_each(entry, &loader->metadata.entries) {
		if (strcasecmp(entry->section, "core_trace_sources") != 0 ||
		    strcasecmp(entry->value, source) != 0)
			continue;
		array_for_each(core, &snapshot->cores) {
			if (!strcasecmp(core->name, entry->key)) {
				unit->cpu = (int)(core - snapshot->cores.items);
				unit->profile = core->profile;
			}
		}
	}
}

static struct error *note_other_id(const struct ini *device, struct etm_trace_buffer *buffer)
{
	uint64_t control = 0;

	TRY(ini_number(device, "regs", "STMTCSR", &control));
	TRY(ini_number(device, "regs", "ITMTCR", &control));
	TRY(ini_number(device, "regs", "ITM_TCR", &control));
	buffer->other_ids[control >> SOFTWARE_TRACE_ID_SHIFT & ETM_TRACE_ID_MASK] = true;
	return NULL;
}

static struct error *add_source(const struct loader *loader, const struct ini *device,
				struct etm_trace_buffer *buffer)
{
	const char *name = device_property(device, "name");
	struct etm_unit unit = { .cpu = -1, .timestamp_source = ETM_TIMESTAMP_UNKNOWN };

	if (!find_protocol(device_property(device, "type"), &unit.protocol))
		return note_other_id(device, buffer);
	TRY(read_registers(device, &unit));
	attach_core(loader, name, &unit);
	array_push(&buffer->sources,
		   (struct etm_snapshot_source){ .name = xstrdup(name), .unit = unit });
	return NULL;
}

static bool list_has(const char *list, const char *name)
{
	AUTO_FREE char *names = xstrdup(list);

	for (char *rest = names, *item; (item = strsep(&rest, ","));)
		if (!strcasecmp(text_trim(item), name))
			return true;
	return false;
}

static bool has_section(const struct ini *ini, const char *section)
{
	array_for_each(entry, &ini->entries)
		if (!strcasecmp(entry->section, section))
			return true;
	return false;
}

/* Metadata with one buffer need not say what is in it: then every source is. */
static struct error *add_sources(const struct loader *loader, struct etm_trace_buffer *buffer,
				 bool only_buffer)
{
	bool takes_all = only_buffer && !has_section(&loader->metadata, "source_buffers");

	array_for_each(device, &loader->devices) {
		const struct ini_entry *buffers = ini_find(&loader->metadata, "source_buffers",
							   device_property(device, "name"));

		if (takes_all || (buffers && list_has(buffers->value, buffer->name)))
			TRY(add_source(loader, device, buffer));
	}
	return NULL;
}

static struct error *read_format(const struct ini *metadata, const char *section,
				 struct etm_trace_buffer *buffer)
{
	const char *format;

	TRY(ini_require(metadata, section, "format", &format));
	buffer->dstream = !strcasecmp(format, "dstream_coresight");
	if (buffer->dstream)
		buffer->framing = ETM_FRAMING_PORT;
	else if (!strcasecmp(format, "coresight"))
		buffer->framing = ETM_FRAMING_MEMORY;
	else if (strcasecmp(format, "source_data") != 0)
		return error_create("%s: [%s] has the unknown format '%s'", metadata->path, section,
				    format);
	else if (buffer->sources.count != 1)
		return error_create(
			"%s: the buffer '%s' has no frames, so it needs one source, not %zu",
			metadata->path, buffer->name, buffer->sources.count);
	return NULL;
}

static void trace_buffer_deinit(struct etm_trace_buffer *buffer)
{
	array_for_each(source, &buffer->sources)
		free(source->name);
	array_deinit(&buffer->sources);
	free(buffer->name);
	free(buffer->path);
}

static struct error *add_buffer(const struct loader *loader, const char *section, bool only_buffer)
{
	CLEANUP(trace_buffer_deinit) struct etm_trace_buffer buffer = {};
	const char *name, *file;

	TRY(ini_require(&loader->metadata, section, "name", &name));
	buffer.name = xstrdup(name);
	TRY(add_sources(loader, &buffer, only_buffer));
	if (!buffer.sources.count && memchr(buffer.other_ids, true, sizeof(buffer.other_ids)))
		return NULL;
	TRY(read_format(&loader->metadata, section, &buffer));
	TRY(ini_require(&loader->metadata, section, "file", &file));
	buffer.path = find_file(loader->directory, file);
	array_push(&loader->snapshot->buffers, buffer);
	buffer = (struct etm_trace_buffer){};
	return NULL;
}

static struct error *add_buffers(const struct loader *loader)
{
	const char *list;
	size_t count = 0;

	TRY(ini_require(&loader->metadata, "trace_buffers", "buffers", &list));

	AUTO_FREE char *sections = xstrdup(list);

	for (char *rest = sections, *section; (section = strsep(&rest, ","));) {
		if (++count > BUFFER_LIMIT)
			return error_create("%s: more than %d buffers", loader->metadata.path,
					    BUFFER_LIMIT);
		section = text_trim(section);
		if (*section)
			TRY(add_buffer(loader, section, !strchr(list, ',')));
	}
	if (!loader->snapshot->buffers.count)
		return error_create("%s: no buffer holds the trace of an ETM, ETE or PTM",
				    loader->metadata.path);
	return NULL;
}

static void loader_deinit(struct loader *loader)
{
	array_for_each(device, &loader->devices)
		ini_deinit(device);
	array_deinit(&loader->devices);
	ini_deinit(&loader->metadata);
	ini_deinit(&loader->index);
	free(loader->directory);
}

struct error *etm_snapshot_read(struct etm_snapshot *snapshot, const char *path)
{
	CLEANUP(loader_deinit)
	struct loader loader = { .snapshot = snapshot, .directory = snapshot_directory(path) };
	const char *metadata;

	*snapshot = (struct etm_snapshot){};
	TRY(read_ini(&loader, INDEX_NAME, &loader.index));
	array_for_each(entry, &loader.index.entries)
		if (!strcasecmp(entry->section, "device_list"))
			TRY(add_device(&loader, entry->value));
	TRY(ini_require(&loader.index, "trace", "metadata", &metadata));
	TRY(read_ini(&loader, metadata, &loader.metadata));
	TRY(ini_number(&loader.metadata, "timestamp", "frequency", &snapshot->timestamp_frequency));
	return add_buffers(&loader);
}

void etm_snapshot_deinit(struct etm_snapshot *snapshot)
{
	array_for_each(core, &snapshot->cores) {
		array_for_each(dump, &core->dumps)
			free(dump->path);
		array_deinit(&core->dumps);
		free(core->name);
	}
	array_deinit(&snapshot->cores);
	array_for_each(buffer, &snapshot->buffers)
		trace_buffer_deinit(buffer);
	array_deinit(&snapshot->buffers);
}
