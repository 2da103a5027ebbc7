#include "tests/oracle/opencsd/tree.h"

#include <err.h>
#include <inttypes.h>
#include <opencsd/c_api/opencsd_c_api.h>
#include <stdio.h>
#include <sys/mman.h>

#include "util/base/file.h"

/* OpenCSD leaks. */
__attribute__((visibility("default"))) int __lsan_is_turned_off(void);

int __lsan_is_turned_off(void)
{
	return 1;
}

static ocsd_datapath_resp_t take_element(const void *context, UNUSED ocsd_trc_index_t index,
					 uint8_t id, const ocsd_generic_trace_elem *element)
{
	struct tally *tally = (struct tally *)context;

	if (element->elem_type == OCSD_GEN_TRC_ELEM_INSTR_RANGE) {
		tally->ranges++;
		tally->instructions += element->num_instr_range;
		if (tally->print)
			printf("%u range %" PRIx64 " %" PRIx64 " %u %c\n", id, element->st_addr,
			       element->en_addr, element->num_instr_range,
			       element->last_instr_exec ? 'E' : 'N');
	} else if (element->elem_type == OCSD_GEN_TRC_ELEM_EXCEPTION) {
		tally->exceptions++;
		if (tally->print)
			printf("%u exception\n", id);
	} else if (element->elem_type == OCSD_GEN_TRC_ELEM_ADDR_NACC) {
		tally->unreadable_addresses++;
		if (tally->print)
			printf("%u gap no_code\n", id);
	}
	return OCSD_RESP_CONT;
}

struct tree tree_create(bool framed, struct tally *tally)
{
	struct tree tree = {
		ocsd_create_dcd_tree(
			framed ? OCSD_TRC_SRC_FRAME_FORMATTED : OCSD_TRC_SRC_SINGLE,
			framed ? OCSD_DFRMTR_FRAME_MEM_ALIGN | OCSD_DFRMTR_RESET_ON_4X_FSYNC : 0),
		tally
	};

	if (!tree.handle)
		errx(1, "cannot create a decode tree");
	return tree;
}

void tree_destroy(struct tree tree)
{
	ocsd_destroy_dcd_tree(tree.handle);
}

static void add_decoder(struct tree tree, const char *name, const void *config)
{
	int flags = OCSD_CREATE_FLG_FULL_DECODER |
		    (tree.tally->print ? ETE_OPFLG_PKTDEC_SRCADDR_N_ATOMS : 0);
	unsigned char id;

	if (ocsd_dt_create_decoder(tree.handle, name, flags, config, &id) ||
	    ocsd_dt_set_gen_elem_outfn(tree.handle, take_element, tree.tally))
		errx(1, "cannot create a decoder for %s", name);
}

void tree_add_unit(struct tree tree, const struct etm_unit *unit)
{
	ocsd_core_profile_t profile = profile_CortexA - unit->profile;

	if (unit->protocol == ETM_PROTOCOL_ETMV3)
		add_decoder(tree, OCSD_BUILTIN_DCD_ETMV3,
			    &(ocsd_etmv3_cfg){ unit->etmidr, unit->etmcr, unit->etmccer,
					       unit->trace_id, ARCH_V7, profile });
	else if (unit->protocol == ETM_PROTOCOL_PTM)
		add_decoder(tree, OCSD_BUILTIN_DCD_PTM,
			    &(ocsd_ptm_cfg){ unit->etmidr, unit->etmcr, unit->etmccer,
					     unit->trace_id, ARCH_V7, profile });
	else if (unit->protocol == ETM_PROTOCOL_ETMV4)
		add_decoder(tree, OCSD_BUILTIN_DCD_ETMV4I,
			    &(ocsd_etmv4_cfg){ unit->trcidr0, unit->trcidr1, unit->trcidr2,
					       unit->trcidr8, 0, 0, 0, 0, 0, unit->trcconfigr,
					       unit->trace_id, ARCH_AA64, profile });
	else
		add_decoder(tree, OCSD_BUILTIN_DCD_ETE,
			    &(ocsd_ete_cfg){ unit->trcidr0, unit->trcidr1, unit->trcidr2,
					     unit->trcidr8, unit->trcdevarch, unit->trcconfigr,
					     unit->trace_id, ARCH_AA64, profile });
}

void tree_add_code(struct tree tree, struct code code)
{
	if (code.size)
		ocsd_dt_add_buffer_mem_acc(tree.handle, code.address, OCSD_MEM_SPACE_ANY,
					   code.bytes, code.size);
}

void tree_decode(struct tree tree, const uint8_t *bytes, size_t size)
{
	ocsd_dt_process_data(tree.handle, OCSD_OP_RESET, 0, 0, NULL, NULL);
	for (uint32_t at = 0, taken = 0; at < size; at += taken)
		if (OCSD_DATA_RESP_IS_FATAL(ocsd_dt_process_data(tree.handle, OCSD_OP_DATA, at,
								 size - at, bytes + at, &taken)) ||
		    !taken)
			errx(1, "OpenCSD gave up at byte %u of a run", at + taken);
	ocsd_dt_process_data(tree.handle, OCSD_OP_EOT, 0, 0, NULL, NULL);
}

struct code map_code(const char *path, uint64_t offset, uint64_t size, uint64_t address)
{
	AUTO_CLOSE int fd = -1;
	uint64_t file_size = 0;

	error_destroy(file_open_regular(path, &fd, &file_size));
	if (fd < 0 || offset >= file_size)
		return (struct code){};

	const uint8_t *bytes = mmap(NULL, file_size, PROT_READ, MAP_PRIVATE, fd, 0);

	if (bytes == MAP_FAILED)
		err(1, "%s", path);
	return (struct code){ address, bytes + offset,
			      min_u64(size ? size : UINT64_MAX, file_size - offset) };
}
