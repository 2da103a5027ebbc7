#include "util/etm/opencsd.h"

#if HAVE_OPENCSD

#include <endian.h>
#include <opencsd/c_api/opencsd_c_api.h>
#include <pthread.h>

#include "util/base/buffer.h"
#include "util/base/dynamic.h"
#include "util/base/varint.h"

/*
 * OpenCSD 1.3 crashes on some sequences of ETMv4 and ETE packets that damaged trace can have: an
 * exception or a Q element without its address, and a mispredict that reaches back past other
 * elements. The guard reads a unit's bytes first, and tells which are safe to give to it.
 *
 * Before version 1.6.1, OpenCSD also ignores the commits in cycle count packets. So the guard has
 * such a packet replaced by a Commit packet, at the price of its cycles.
 */

#define ETM_GUARD_MEMORY 256

struct etm_guard {
	struct etm_parser parser;
	uint32_t speculation; /* how many elements are not yet committed */
	bool synced;
	bool awaits_address;
	bool saw_aarch64, saw_aarch32;
	/* The kinds of the newest elements that a cancel or a mispredict may undo. */
	uint8_t elements[ETM_GUARD_MEMORY];
	size_t count;
};

/* What to do with some bytes, in this order. Any that remain come again. */
struct etm_verdict {
	size_t skipped; /* they lead up to a sync point */
	size_t admitted;
	size_t replaced; /* by a Commit packet for ->commits elements */
	uint32_t commits;
	bool then_bad; /* so OpenCSD must be reset */
};

enum element_kind {
	ELEMENT_ATOM,
	ELEMENT_OTHER_P0, /* an exception, a Q element or a source address: a cancel counts these
			     too */
	ELEMENT_ADDRESS,
	ELEMENT_CONTEXT,
	ELEMENT_LASTING, /* a cancel leaves it */
};

static void etm_guard_init(struct etm_guard *guard, const struct etm_unit *unit)
{
	*guard = (struct etm_guard){ 0 };
	etm_parser_init(&guard->parser, unit);
}

static bool is_p0(enum element_kind kind)
{
	return kind == ELEMENT_ATOM || kind == ELEMENT_OTHER_P0;
}

static void remember(struct etm_guard *guard, enum element_kind kind)
{
	if (guard->count == ETM_GUARD_MEMORY) {
		guard->count = ETM_GUARD_MEMORY / 2;
		memcpy(guard->elements, guard->elements + guard->count, guard->count);
	}
	guard->elements[guard->count++] = kind;
	if (is_p0(kind) && guard->speculation < guard->parser.max_speculation)
		guard->speculation++;
}

static void remember_packet(struct etm_guard *guard, const struct etm_packet *packet)
{
	for (uint32_t i = 0; i < packet->atoms.count; i++)
		remember(guard, ELEMENT_ATOM);
	switch (packet->type) {
	case ETM_PACKET_ASYNC:
	case ETM_PACKET_TRACE_INFO:
	case ETM_PACKET_ATOMS:
	case ETM_PACKET_SPECULATION:
		break;
	case ETM_PACKET_ADDRESS:
		if (packet->has_context)
			remember(guard, ELEMENT_CONTEXT);
		remember(guard, ELEMENT_ADDRESS);
		break;
	case ETM_PACKET_CONTEXT:
	case ETM_PACKET_TRACE_ON:
		remember(guard, ELEMENT_CONTEXT);
		break;
	case ETM_PACKET_EXCEPTION:
	case ETM_PACKET_RESET:
	case ETM_PACKET_Q:
	case ETM_PACKET_SOURCE_ADDRESS:
		remember(guard, ELEMENT_OTHER_P0);
		break;
	case ETM_PACKET_OVERFLOW:
	case ETM_PACKET_DISCARD:
		guard->speculation = 0;
		break;
	default:
		remember(guard, ELEMENT_LASTING);
	}
}

static void cancel(struct etm_guard *guard, uint64_t count)
{
	bool has_lasting = false;

	while (count && guard->count) {
		enum element_kind kind = guard->elements[--guard->count];

		count -= is_p0(kind);
		has_lasting |= kind == ELEMENT_LASTING;
	}
	if (has_lasting)
		remember(guard, ELEMENT_LASTING);
}

/* It removes the addresses after the newest atom, which is safe only if they are the newest. */
static bool mispredict(struct etm_guard *guard)
{
	while (guard->count && guard->elements[guard->count - 1] == ELEMENT_ADDRESS)
		guard->count--;
	for (size_t i = guard->count; i--;)
		if (guard->elements[i] != ELEMENT_CONTEXT && guard->elements[i] != ELEMENT_LASTING)
			return guard->elements[i] == ELEMENT_ATOM;
	return false;
}

static bool admits(struct etm_guard *guard, const struct etm_packet *packet)
{
	guard->saw_aarch64 |= packet->has_context && packet->context.aarch64;
	guard->saw_aarch32 |= packet->has_context && !packet->context.aarch64;
	/* The address may have its context in a packet before it. */
	if (packet->type == ETM_PACKET_CONTEXT && guard->awaits_address)
		return true;
	if (packet->type == ETM_PACKET_BAD ||
	    packet->speculation_depth > guard->parser.max_speculation ||
	    (guard->awaits_address && packet->type != ETM_PACKET_ADDRESS))
		return false;
	guard->awaits_address = packet->type == ETM_PACKET_EXCEPTION ||
				(packet->type == ETM_PACKET_Q && !packet->has_address);
	remember_packet(guard, packet);
	if (packet->type != ETM_PACKET_SPECULATION)
		return true;
	guard->speculation -= min_u64(packet->value, guard->speculation);
	cancel(guard, packet->cancels ? packet->value : 0);
	return guard->parser.max_speculation &&
	       (!packet->mispredicts || (guard->speculation && mispredict(guard)));
}

static struct etm_verdict etm_guard_read(struct etm_guard *guard, const uint8_t *bytes, size_t size)
{
	struct etm_verdict verdict = { .skipped = guard->synced ? 0 : etm_find_async(bytes, size) };
	struct etm_packet packet;

	for (size_t at = verdict.skipped; etm_parse(&guard->parser, bytes + at, size - at, &packet);
	     at += packet.size) {
		guard->synced = admits(guard, &packet);
		if (!guard->synced) {
			guard->awaits_address = false;
			guard->speculation = 0;
			verdict.then_bad = true;
			break;
		}
		if (packet.commits && guard->parser.max_speculation) {
			guard->speculation -= min_u64(packet.commits, guard->speculation);
			verdict.replaced = packet.size;
			verdict.commits = packet.commits;
			break;
		}
		verdict.admitted += packet.size;
	}
	return verdict;
}

#define PACKET_TEXT_SIZE 512
#define MOST_AT_ONCE MIB
/* A single-source tree needs a valid id, and takes its bytes whatever that is. */
#define ANY_TRACE_ID 0x10
/* Its cache of code reads out of bounds if the end of a request wraps past the last address. */
#define LAST_CODE_ADDRESS (UINT64_MAX - 4 * KIB)

struct library {
	DYNAMIC_MEMBER(ocsd_create_dcd_tree);
	DYNAMIC_MEMBER(ocsd_destroy_dcd_tree);
	DYNAMIC_MEMBER(ocsd_dt_add_callback_mem_acc);
	DYNAMIC_MEMBER(ocsd_dt_attach_packet_callback);
	DYNAMIC_MEMBER(ocsd_dt_create_decoder);
	DYNAMIC_MEMBER(ocsd_dt_process_data);
	DYNAMIC_MEMBER(ocsd_dt_set_gen_elem_outfn);
	DYNAMIC_MEMBER(ocsd_pkt_str);
};

struct opencsd {
	struct library library;
	dcd_tree_handle_t tree;
	ocsd_trace_protocol_t protocol;
	struct opencsd_listener listener;
	bool is_guarded;
	struct etm_guard guard;
	struct buffer unread; /* by the guard: the start of a packet */
};

/* Only a build with LeakSanitizer has these. */
void __lsan_disable(void) __attribute__((weak));
void __lsan_enable(void) __attribute__((weak));

static pthread_mutex_t library_lock = PTHREAD_MUTEX_INITIALIZER;

static const struct {
	const char *name;
	ocsd_trace_protocol_t protocol;
} decoders[] = {
	[ETM_PROTOCOL_ETMV3] = { OCSD_BUILTIN_DCD_ETMV3, OCSD_PROTOCOL_ETMV3 },
	[ETM_PROTOCOL_PTM] = { OCSD_BUILTIN_DCD_PTM, OCSD_PROTOCOL_PTM },
	[ETM_PROTOCOL_ETMV4] = { OCSD_BUILTIN_DCD_ETMV4I, OCSD_PROTOCOL_ETMV4I },
	[ETM_PROTOCOL_ETE] = { OCSD_BUILTIN_DCD_ETE, OCSD_PROTOCOL_ETMV4I },
};

static const ocsd_core_profile_t profiles[] = {
	[ETM_PROFILE_A] = profile_CortexA,
	[ETM_PROFILE_R] = profile_CortexR,
	[ETM_PROFILE_M] = profile_CortexM,
};

static struct error *load_library(struct library *library)
{
	const struct dynamic_function functions[] = {
		DYNAMIC_FUNCTION(library, ocsd_create_dcd_tree),
		DYNAMIC_FUNCTION(library, ocsd_destroy_dcd_tree),
		DYNAMIC_FUNCTION(library, ocsd_dt_add_callback_mem_acc),
		DYNAMIC_FUNCTION(library, ocsd_dt_attach_packet_callback),
		DYNAMIC_FUNCTION(library, ocsd_dt_create_decoder),
		DYNAMIC_FUNCTION(library, ocsd_dt_process_data),
		DYNAMIC_FUNCTION(library, ocsd_dt_set_gen_elem_outfn),
		DYNAMIC_FUNCTION(library, ocsd_pkt_str),
	};

	return dynamic_load("libopencsd_c_api", OCSD_VER_MAJOR, functions, ARRAY_SIZE(functions));
}

/* OpenCSD 1.3 leaks a few bytes for each decoder and each mispredict, which we cannot mend. */
static void enter_library(void)
{
	pthread_mutex_lock(&library_lock);
	if (__lsan_disable)
		__lsan_disable();
}

static void leave_library(void)
{
	if (__lsan_enable)
		__lsan_enable();
	pthread_mutex_unlock(&library_lock);
}

/* The newest architecture that the unit may trace: an older core does not run newer branches. */
static ocsd_arch_version_t architecture(const struct etm_unit *unit)
{
	if (unit->protocol < ETM_PROTOCOL_ETMV4)
		return ARCH_V7;
	if (unit->profile != ETM_PROFILE_M)
		return ARCH_AA64;
	return (unit->trcidr1 & ETM_IDR1_VERSION_MASK) >= ETM_IDR1_VERSION_4_2 ? ARCH_V8 : ARCH_V7;
}

#define COMMON_CONFIG(unit) .arch_ver = architecture(unit), .core_prof = profiles[(unit)->profile]
#define ETMV3_CONFIG(unit)                                                         \
	COMMON_CONFIG(unit), .reg_idr = (unit)->etmidr, .reg_ctrl = (unit)->etmcr, \
			     .reg_ccer = (unit)->etmccer, .reg_trc_id = ANY_TRACE_ID
#define ETMV4_CONFIG(unit)                                                             \
	COMMON_CONFIG(unit), .reg_idr0 = (unit)->trcidr0, .reg_idr1 = (unit)->trcidr1, \
			     .reg_idr2 = (unit)->trcidr2, .reg_idr8 = (unit)->trcidr8, \
			     .reg_configr = (unit)->trcconfigr, .reg_traceidr = ANY_TRACE_ID

static ocsd_err_t add_unit(const struct opencsd *opencsd, const struct etm_unit *unit, int flags)
{
	const void *configs[] = {
		[ETM_PROTOCOL_ETMV3] = &(ocsd_etmv3_cfg){ ETMV3_CONFIG(unit) },
		[ETM_PROTOCOL_PTM] = &(ocsd_ptm_cfg){ ETMV3_CONFIG(unit) },
		[ETM_PROTOCOL_ETMV4] = &(ocsd_etmv4_cfg){ ETMV4_CONFIG(unit) },
		[ETM_PROTOCOL_ETE] =
			&(ocsd_ete_cfg){ ETMV4_CONFIG(unit), .reg_devarch = unit->trcdevarch },
	};
	unsigned char id;

	return opencsd->library.ocsd_dt_create_decoder(opencsd->tree, decoders[unit->protocol].name,
						       flags, configs[unit->protocol], &id);
}

static void on_packet(const void *context, ocsd_datapath_op_t operation,
		      UNUSED ocsd_trc_index_t index, const void *packet, uint32_t size,
		      const uint8_t *bytes)
{
	const struct opencsd *opencsd = context;
	char text[PACKET_TEXT_SIZE];

	if (operation == OCSD_OP_DATA &&
	    opencsd->library.ocsd_pkt_str(opencsd->protocol, packet, text, sizeof(text)) == OCSD_OK)
		opencsd->listener.packet(opencsd->listener.context, bytes, size, text);
}

static enum branch_kind last_branch(const ocsd_generic_trace_elem *range)
{
	bool links = range->last_i_subtype == OCSD_S_INSTR_BR_LINK;

	if (range->last_i_type == OCSD_INSTR_OTHER)
		return BRANCH_NONE;
	if (range->last_i_type == OCSD_INSTR_BR && links)
		return BRANCH_CALL;
	if (range->last_i_type == OCSD_INSTR_BR)
		return range->last_instr_cond ? BRANCH_CONDITIONAL : BRANCH_JUMP;
	if (range->last_i_type != OCSD_INSTR_BR_INDIRECT)
		return BRANCH_WAYPOINT;
	if (range->last_i_subtype == OCSD_S_INSTR_V8_ERET)
		return BRANCH_FAR;
	if (range->last_i_subtype == OCSD_S_INSTR_NONE)
		return BRANCH_INDIRECT_JUMP;
	return links ? BRANCH_INDIRECT_CALL : BRANCH_RETURN;
}

static struct opencsd_element translate_range(const ocsd_generic_trace_elem *range)
{
	enum isa_mode mode = range->isa == ocsd_isa_arm ? ISA_A32 : ISA_T32;

	return (struct opencsd_element){ .type = OPENCSD_RANGE,
					 .start = range->st_addr,
					 .end = range->en_addr,
					 .mode = range->isa == ocsd_isa_aarch64 ? ISA_A64 : mode,
					 .last = last_branch(range),
					 .taken = range->last_instr_exec };
}

static struct opencsd_element translate_context(const ocsd_pe_context *context)
{
	return (struct opencsd_element){
		.type = OPENCSD_CONTEXT,
		.context = { .level = context->el_valid ? context->exception_level : 0,
			     .aarch64 = context->bits64,
			     .non_secure = context->security_level == ocsd_sec_nonsecure,
			     .has_vmid = context->vmid_valid,
			     .has_id = context->ctxt_id_valid,
			     .vmid = context->vmid,
			     .id = context->context_id },
	};
}

static struct opencsd_element translate_exception(const ocsd_generic_trace_elem *exception)
{
	return (struct opencsd_element){ .type = OPENCSD_EXCEPTION,
					 .start = exception->excep_ret_addr ? exception->en_addr :
									      UINT64_MAX,
					 .value = exception->exception_number };
}

static void deliver(const struct opencsd *opencsd, struct opencsd_element element)
{
	if (opencsd->listener.element)
		opencsd->listener.element(opencsd->listener.context, &element);
}

static void tell(const struct opencsd *opencsd, enum opencsd_element_type type)
{
	deliver(opencsd, (struct opencsd_element){ .type = type });
}

static void tell_lost_sync(const struct opencsd *opencsd, unsync_info_t reason)
{
	if (reason == UNSYNC_OVERFLOW)
		tell(opencsd, OPENCSD_OVERFLOW);
	else if (reason == UNSYNC_BAD_PACKET)
		tell(opencsd, OPENCSD_BAD_PACKET);
}

/* ETMv3 and PTM tell of an overflow only when trace comes on again. */
static void tell_trace_on(const struct opencsd *opencsd, trace_on_reason_t reason)
{
	if (reason == TRACE_ON_OVERFLOW && opencsd->protocol != OCSD_PROTOCOL_ETMV4I)
		tell(opencsd, OPENCSD_OVERFLOW);
	tell(opencsd, OPENCSD_TRACE_ON);
}

static ocsd_datapath_resp_t on_element(const void *opencsd, UNUSED ocsd_trc_index_t index,
				       UNUSED uint8_t id, const ocsd_generic_trace_elem *element)
{
	switch (element->elem_type) {
	case OCSD_GEN_TRC_ELEM_INSTR_RANGE:
		deliver(opencsd, translate_range(element));
		break;
	case OCSD_GEN_TRC_ELEM_PE_CONTEXT:
		deliver(opencsd, translate_context(&element->context));
		break;
	case OCSD_GEN_TRC_ELEM_I_RANGE_NOPATH:
	case OCSD_GEN_TRC_ELEM_ADDR_UNKNOWN:
		tell(opencsd, OPENCSD_PATHLESS);
		break;
	case OCSD_GEN_TRC_ELEM_ADDR_NACC:
		deliver(opencsd, (struct opencsd_element){ .type = OPENCSD_UNREADABLE,
							   .start = element->st_addr });
		break;
	case OCSD_GEN_TRC_ELEM_EXCEPTION:
		deliver(opencsd, translate_exception(element));
		break;
	case OCSD_GEN_TRC_ELEM_TIMESTAMP:
		deliver(opencsd, (struct opencsd_element){ .type = OPENCSD_TIMESTAMP,
							   .value = element->timestamp });
		break;
	case OCSD_GEN_TRC_ELEM_TRACE_ON:
		tell_trace_on(opencsd, element->trace_on_reason);
		break;
	case OCSD_GEN_TRC_ELEM_NO_SYNC:
		tell_lost_sync(opencsd, element->unsync_eot_info);
		break;
	default:
		break;
	}
	/* The count in a timestamp is part of the next one, and that of Trace On is of a pause. */
	if (element->has_cc && element->elem_type != OCSD_GEN_TRC_ELEM_TIMESTAMP &&
	    element->elem_type != OCSD_GEN_TRC_ELEM_TRACE_ON)
		deliver(opencsd, (struct opencsd_element){ .type = OPENCSD_CYCLES,
							   .value = element->cycle_count });
	return OCSD_RESP_CONT;
}

/* OpenCSD would run through the A64 branches that are newer than it is. */
static void replace_new_branches(uint8_t *bytes, size_t size)
{
	uint32_t word;

	for (size_t at = 0; at + sizeof(word) <= size; at += sizeof(word)) {
		word = htole32(isa_a64_oldest_equivalent(load_le(bytes + at, sizeof(word))));
		memcpy(bytes + at, &word, sizeof(word));
	}
}

static uint32_t on_code_request(const void *context, ocsd_vaddr_t address,
				UNUSED ocsd_mem_space_acc_t space, uint32_t size, uint8_t *bytes)
{
	const struct opencsd *opencsd = context;
	size_t read = opencsd->listener.read_code(opencsd->listener.context, address, bytes, size);

	/* A request does not tell its instruction set, so the stream must have only one. */
	if (opencsd->guard.saw_aarch64 && !opencsd->guard.saw_aarch32 &&
	    address % sizeof(uint32_t) == 0)
		replace_new_branches(bytes, read);
	return read;
}

/*
 * It is to halt at a fault: when it resets itself, it goes on to use elements that it has freed.
 * And its ranges are to end at every branch, also where a source address passes several.
 */
static int decoder_flags(const struct etm_unit *unit)
{
	return OCSD_CREATE_FLG_FULL_DECODER | OCSD_OPFLG_PKTDEC_HALT_BAD_PKTS |
	       (unit->protocol == ETM_PROTOCOL_ETE ? ETE_OPFLG_PKTDEC_SRCADDR_N_ATOMS : 0);
}

static bool build_tree(struct opencsd *opencsd, const struct etm_unit *unit)
{
	dcd_tree_handle_t tree = opencsd->library.ocsd_create_dcd_tree(OCSD_TRC_SRC_SINGLE, 0);

	opencsd->tree = tree;
	if (!tree)
		return false;
	if (opencsd->listener.packet)
		return !add_unit(opencsd, unit, OCSD_CREATE_FLG_PACKET_PROC) &&
		       !opencsd->library.ocsd_dt_attach_packet_callback(
			       tree, ANY_TRACE_ID, OCSD_C_API_CB_PKT_MON, on_packet, opencsd);
	return !add_unit(opencsd, unit, decoder_flags(unit)) &&
	       !opencsd->library.ocsd_dt_set_gen_elem_outfn(tree, on_element, opencsd) &&
	       !opencsd->library.ocsd_dt_add_callback_mem_acc(
		       tree, 0, LAST_CODE_ADDRESS, OCSD_MEM_SPACE_ANY, on_code_request, opencsd);
}

struct error *opencsd_create(const struct etm_unit *unit, struct opencsd_listener listener,
			     struct opencsd **opencsd)
{
	struct library library;

	*opencsd = NULL;
	TRY(error_wrap(load_library(&library), "this %s trace needs OpenCSD",
		       etm_protocol_name(unit->protocol)));
	*opencsd = xmalloc(sizeof(**opencsd));
	**opencsd = (struct opencsd){ .library = library,
				      .protocol = decoders[unit->protocol].protocol,
				      .listener = listener,
				      .is_guarded = listener.element && etm_parser_supports(unit) };
	etm_guard_init(&(*opencsd)->guard, unit);
	enter_library();
	if (!build_tree(*opencsd, unit)) {
		library.ocsd_destroy_dcd_tree((*opencsd)->tree);
		free(*opencsd);
		*opencsd = NULL;
	}
	leave_library();
	return *opencsd ? NULL :
			  error_create("OpenCSD does not support how this %s unit was configured",
				       etm_protocol_name(unit->protocol));
}

static void operate(const struct opencsd *opencsd, ocsd_datapath_op_t operation)
{
	opencsd->library.ocsd_dt_process_data(opencsd->tree, operation, 0, 0, NULL, NULL);
}

void opencsd_destroy(struct opencsd *opencsd)
{
	if (!opencsd)
		return;
	enter_library();
	operate(opencsd, OCSD_OP_EOT);
	opencsd->library.ocsd_destroy_dcd_tree(opencsd->tree);
	leave_library();
	buffer_deinit(&opencsd->unread);
	free(opencsd);
}

static void give_up(struct opencsd *opencsd)
{
	operate(opencsd, OCSD_OP_RESET);
	tell(opencsd, OPENCSD_BAD_PACKET);
}

static void feed(struct opencsd *opencsd, const uint8_t *bytes, size_t size)
{
	for (size_t at = 0; at < size;) {
		uint32_t taken = 0;
		ocsd_datapath_resp_t response = opencsd->library.ocsd_dt_process_data(
			opencsd->tree, OCSD_OP_DATA, 0, min_u64(size - at, MOST_AT_ONCE),
			bytes + at, &taken);

		if (OCSD_DATA_RESP_IS_FATAL(response) || !taken)
			give_up(opencsd);
		at += max_u64(taken, 1);
	}
}

static void feed_commit(struct opencsd *opencsd, uint32_t count)
{
	uint8_t packet[1 + VARINT_MAX_SIZE] = { ETM_HEADER_COMMIT };

	feed(opencsd, packet, 1 + varint_encode(packet + 1, count));
}

static void feed_guarded(struct opencsd *opencsd, const uint8_t *bytes, size_t size)
{
	struct buffer *unread = &opencsd->unread;
	struct etm_verdict verdict;
	size_t at = 0;

	buffer_append(unread, bytes, size);
	do {
		verdict = etm_guard_read(&opencsd->guard, unread->bytes + at, unread->size - at);
		feed(opencsd, unread->bytes + at + verdict.skipped, verdict.admitted);
		at += verdict.skipped + verdict.admitted + verdict.replaced;
		if (verdict.replaced)
			feed_commit(opencsd, verdict.commits);
		if (verdict.then_bad)
			give_up(opencsd);
	} while (verdict.replaced || verdict.then_bad);
	buffer_consume(unread, at);
}

void opencsd_push(struct opencsd *opencsd, const uint8_t *bytes, size_t size)
{
	if (!size)
		return;
	enter_library();
	(opencsd->is_guarded ? feed_guarded : feed)(opencsd, bytes, size);
	leave_library();
}

#else

struct error *opencsd_create(const struct etm_unit *unit, UNUSED struct opencsd_listener listener,
			     struct opencsd **opencsd)
{
	*opencsd = NULL;
	return error_hint(
		error_create("this %s trace needs OpenCSD, which was left out of this build",
			     etm_protocol_name(unit->protocol)),
		"install libopencsd-dev and build itrace again");
}

void opencsd_destroy(UNUSED struct opencsd *opencsd)
{
}

void opencsd_push(UNUSED struct opencsd *opencsd, UNUSED const uint8_t *bytes, UNUSED size_t size)
{
}

#endif
