/*
 * How a perf.data file describes CoreSight trace: the private words of a cs_etm AUXTRACE_INFO
 * record, the HW_ID record and the flags of an AUX record.
 *
 * The words are a header and then one block for each CPU: a magic that names the protocol, the
 * CPU, the number of parameters (from version 1 on) and the parameters, which are registers of
 * that CPU's trace unit.
 */
#pragma once

#include "util/base/array.h"
#include "util/base/error.h"

enum etm_info_header_word {
	ETM_INFO_VERSION,
	ETM_INFO_PMU_AND_CPUS, /* PMU type << 32 | number of blocks */
	ETM_INFO_SNAPSHOT,
	ETM_INFO_HEADER_WORDS,
};

enum etm_info_version {
	ETM_INFO_FIXED_BLOCKS = 0,
	ETM_INFO_COUNTED_BLOCKS = 1, /* the newest that perf 6.1 reads, so the one we write */
	ETM_INFO_ALLOCATED_IDS = 2,  /* HW_ID records may replace the blocks' trace ids */
};

#define ETM_MAGIC_ETMV3 UINT64_C(0x3030303030303030) /* and PTM */
#define ETM_MAGIC_ETMV4 UINT64_C(0x4040404040404040)
#define ETM_MAGIC_ETE UINT64_C(0x5050505050505050)

enum etm_protocol {
	ETM_PROTOCOL_ETMV3,
	ETM_PROTOCOL_PTM,
	ETM_PROTOCOL_ETMV4,
	ETM_PROTOCOL_ETE,
};

/* Of the core. Linux runs on the first. */
enum etm_profile {
	ETM_PROFILE_A,
	ETM_PROFILE_R,
	ETM_PROFILE_M
};

/* One trace unit. A register that its protocol lacks is 0. */
struct etm_unit {
	enum etm_protocol protocol;
	int cpu;
	uint8_t trace_id;
	int timestamp_source; /* ETM_TIMESTAMP_ */
	enum etm_profile profile;
	/* ETMv4 and ETE */
	uint32_t trcconfigr, trcidr0, trcidr1, trcidr2, trcidr8, trcauthstatus, trcdevarch;
	/* ETMv3 and PTM */
	uint32_t etmcr, etmccer, etmidr;
};

#define ETM_TIMESTAMP_UNKNOWN (-1)
#define ETM_TIMESTAMP_VIRTUAL 1 /* the counter that TIME_CONV turns into perf's time */

struct etm_info {
	uint32_t pmu_type;
	bool snapshot;
	ARRAY(struct etm_unit) units;
};

/* The number of words that etm_info_write() fills. */
size_t etm_info_word_count(const struct etm_info *info);
void etm_info_write(const struct etm_info *info, uint64_t *words);
/* Reads versions 0 to 2. @info needs etm_info_deinit() also after a failure. */
MUST_CHECK struct error *etm_info_parse(struct etm_info *info, const uint64_t *words, size_t count);
void etm_info_deinit(struct etm_info *info);

/* "ETMv4" and so on. */
const char *etm_protocol_name(enum etm_protocol protocol);

static inline bool etm_devarch_is_ete(uint32_t trcdevarch)
{
	return (trcdevarch & 0xffff) == 0x5a13;
}

static inline bool etm_idr_is_ptm(uint32_t etmidr)
{
	return (etmidr & 0x300) == 0x300;
}

/* TRCCONFIGR */
#define ETM_CONFIG_BRANCH_BROADCAST (1u << 3)
#define ETM_CONFIG_CYCLE_COUNTS (1u << 4)
#define ETM_CONFIG_CONTEXT_ID (1u << 6)
#define ETM_CONFIG_VMID (1u << 7)
#define ETM_CONFIG_TIMESTAMPS (1u << 11)
#define ETM_CONFIG_RETURN_STACK (1u << 12)
#define ETM_CONFIG_VMID_IS_CONTEXT_ID (1u << 15) /* the VMID is CONTEXTIDR_EL2 */
#define ETM_CONFIG_Q_ELEMENTS (3u << 13)
#define ETM_CONFIG_DATA_TRACE 0x30706u /* loads, stores, conditions, data addresses and values */

#define ETM_IDR0_NO_COMMIT_IN_CYCLE_COUNTS (1u << 29)
#define ETM_IDR1_VERSION_MASK 0xff0
#define ETM_IDR1_VERSION_4_2 0x420
#define ETM_IDR2_SIZE_MASK 0x1f /* each size is in bytes; that of addresses is lowest */
#define ETM_IDR2_CONTEXT_ID_SIZE_SHIFT 5
#define ETM_IDR2_VMID_SIZE_SHIFT 10
#define ETM_IDR2_WAITS_TAKE_ATOMS (1u << 31)

/* Bits of perf_event_attr.config. A reader of the file has no format directory to ask. */
#define ETM_ATTR_BRANCH_BROADCAST (UINT64_C(1) << 8)
#define ETM_ATTR_CYCLE_COUNTS (UINT64_C(1) << 12)
#define ETM_ATTR_CONTEXT_ID_EL1 (UINT64_C(1) << 14)
#define ETM_ATTR_CONTEXT_ID_EL2 (UINT64_C(1) << 15)
#define ETM_ATTR_TIMESTAMPS (UINT64_C(1) << 28)
#define ETM_ATTR_RETURN_STACK (UINT64_C(1) << 29)

/* The TRCCONFIGR that the driver programs for an event with @attr_config. */
uint32_t etm_config_from_attr(uint64_t attr_config);

/* Trace ids tell the units of one sink apart. */
#define ETM_TRACE_ID_MASK 0x7f
#define ETM_TRACE_ID_COUNT 128
#define ETM_TRACE_ID_LAST 0x6f

static inline bool etm_trace_id_is_valid(unsigned int id)
{
	return id && id <= ETM_TRACE_ID_LAST;
}

/* The id that a kernel without HW_ID records gives to @cpu. It repeats after 48 CPUs. */
static inline uint8_t etm_legacy_trace_id(int cpu)
{
	return 0x10 + 2 * (cpu % 48);
}

/* The word of a PERF_RECORD_AUX_OUTPUT_HW_ID. The CPU is in the record's sample id. */
struct etm_hw_id {
	uint8_t trace_id;
	uint32_t sink;	       /* 0 before minor version 1, where ids are global */
	uint8_t major_version; /* only 0 is defined */
};

static inline struct etm_hw_id etm_hw_id_unpack(uint64_t word)
{
	bool has_sink = word >> 56 & 0xf;

	return (struct etm_hw_id){ .trace_id = word & ETM_TRACE_ID_MASK,
				   .sink = has_sink ? (uint32_t)(word >> 8) : 0,
				   .major_version = word >> 60 };
}

/* The format of a run, in the flags of its PERF_RECORD_AUX. It is recorded nowhere else. */
#define ETM_AUX_FORMAT_MASK 0xff00
#define ETM_AUX_FORMAT_FRAMES 0x0000
#define ETM_AUX_FORMAT_RAW 0x0100 /* one unit's bytes, as TRBE writes them */
