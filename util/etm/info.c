#include "util/etm/info.h"

#include <inttypes.h>
#include <limits.h>

enum block_word {
	BLOCK_MAGIC,
	BLOCK_CPU,
	BLOCK_PARAMETER_COUNT,
	BLOCK_HEADER_WORDS
};

enum etmv3_parameter {
	ETMCR,
	ETMTRACEIDR,
	ETMCCER,
	ETMIDR,
	ETMV3_PARAMETERS
};

/* The timestamp source follows these in files that have it. */
enum etmv4_parameter {
	TRCCONFIGR,
	TRCTRACEIDR,
	TRCIDR0,
	TRCIDR1,
	TRCIDR2,
	TRCIDR8,
	TRCAUTHSTATUS,
	ETMV4_PARAMETERS,
	TRCDEVARCH = ETMV4_PARAMETERS,
	ETE_PARAMETERS,
};

static const struct protocol {
	const char *name;
	uint64_t magic;
	size_t registers;
	bool has_timestamp_source;
} protocols[] = {
	[ETM_PROTOCOL_ETMV3] = { "ETMv3", ETM_MAGIC_ETMV3, ETMV3_PARAMETERS, false },
	[ETM_PROTOCOL_PTM] = { "PTM", ETM_MAGIC_ETMV3, ETMV3_PARAMETERS, false },
	[ETM_PROTOCOL_ETMV4] = { "ETMv4", ETM_MAGIC_ETMV4, ETMV4_PARAMETERS, true },
	[ETM_PROTOCOL_ETE] = { "ETE", ETM_MAGIC_ETE, ETE_PARAMETERS, true },
};

const char *etm_protocol_name(enum etm_protocol protocol)
{
	return protocols[protocol].name;
}

uint32_t etm_config_from_attr(uint64_t attr_config)
{
	static const struct {
		uint64_t attr;
		uint32_t config;
	} bits[] = {
		{ ETM_ATTR_BRANCH_BROADCAST, ETM_CONFIG_BRANCH_BROADCAST },
		{ ETM_ATTR_CYCLE_COUNTS, ETM_CONFIG_CYCLE_COUNTS },
		{ ETM_ATTR_CONTEXT_ID_EL1, ETM_CONFIG_CONTEXT_ID },
		{ ETM_ATTR_CONTEXT_ID_EL2, ETM_CONFIG_VMID | ETM_CONFIG_VMID_IS_CONTEXT_ID },
		{ ETM_ATTR_TIMESTAMPS, ETM_CONFIG_TIMESTAMPS },
		{ ETM_ATTR_RETURN_STACK, ETM_CONFIG_RETURN_STACK },
	};
	uint32_t config = 0;

	for (size_t i = 0; i < ARRAY_SIZE(bits); i++)
		if (attr_config & bits[i].attr)
			config |= bits[i].config;
	return config;
}

static size_t parameter_count(const struct etm_unit *unit)
{
	return protocols[unit->protocol].registers + protocols[unit->protocol].has_timestamp_source;
}

size_t etm_info_word_count(const struct etm_info *info)
{
	size_t count = ETM_INFO_HEADER_WORDS;

	for (size_t i = 0; i < info->units.count; i++)
		count += BLOCK_HEADER_WORDS + parameter_count(&info->units.items[i]);
	return count;
}

static void write_parameters(const struct etm_unit *unit, uint64_t *words)
{
	if (unit->protocol < ETM_PROTOCOL_ETMV4) {
		words[ETMCR] = unit->etmcr;
		words[ETMTRACEIDR] = unit->trace_id;
		words[ETMCCER] = unit->etmccer;
		words[ETMIDR] = unit->etmidr;
		return;
	}
	words[TRCCONFIGR] = unit->trcconfigr;
	words[TRCTRACEIDR] = unit->trace_id;
	words[TRCIDR0] = unit->trcidr0;
	words[TRCIDR1] = unit->trcidr1;
	words[TRCIDR2] = unit->trcidr2;
	words[TRCIDR8] = unit->trcidr8;
	words[TRCAUTHSTATUS] = unit->trcauthstatus;
	if (unit->protocol == ETM_PROTOCOL_ETE)
		words[TRCDEVARCH] = unit->trcdevarch;
	words[protocols[unit->protocol].registers] = (int64_t)unit->timestamp_source;
}

void etm_info_write(const struct etm_info *info, uint64_t *words)
{
	words[ETM_INFO_VERSION] = ETM_INFO_COUNTED_BLOCKS;
	words[ETM_INFO_PMU_AND_CPUS] = (uint64_t)info->pmu_type << 32 | info->units.count;
	words[ETM_INFO_SNAPSHOT] = info->snapshot;
	words += ETM_INFO_HEADER_WORDS;
	for (size_t i = 0; i < info->units.count; i++) {
		const struct etm_unit *unit = &info->units.items[i];

		words[BLOCK_MAGIC] = protocols[unit->protocol].magic;
		words[BLOCK_CPU] = unit->cpu;
		words[BLOCK_PARAMETER_COUNT] = parameter_count(unit);
		write_parameters(unit, words + BLOCK_HEADER_WORDS);
		words += BLOCK_HEADER_WORDS + parameter_count(unit);
	}
}

static void read_parameters(struct etm_unit *unit, const uint64_t *words, size_t count)
{
	if (unit->protocol == ETM_PROTOCOL_ETMV3) {
		unit->etmcr = words[ETMCR];
		unit->trace_id = words[ETMTRACEIDR] & ETM_TRACE_ID_MASK;
		unit->etmccer = words[ETMCCER];
		unit->etmidr = words[ETMIDR];
		if (etm_idr_is_ptm(unit->etmidr))
			unit->protocol = ETM_PROTOCOL_PTM;
		return;
	}
	unit->trcconfigr = words[TRCCONFIGR];
	unit->trace_id = words[TRCTRACEIDR] & ETM_TRACE_ID_MASK;
	unit->trcidr0 = words[TRCIDR0];
	unit->trcidr1 = words[TRCIDR1];
	unit->trcidr2 = words[TRCIDR2];
	unit->trcidr8 = words[TRCIDR8];
	unit->trcauthstatus = words[TRCAUTHSTATUS];
	if (unit->protocol == ETM_PROTOCOL_ETE)
		unit->trcdevarch = words[TRCDEVARCH];
	if (count > protocols[unit->protocol].registers)
		unit->timestamp_source = (int)words[protocols[unit->protocol].registers];
	/* simpleperf gives some ETMv4 units the magic of ETE. */
	if (!etm_devarch_is_ete(unit->trcdevarch))
		unit->protocol = ETM_PROTOCOL_ETMV4;
}

static struct error *find_protocol(uint64_t magic, enum etm_protocol *protocol)
{
	for (size_t i = 0; i < ARRAY_SIZE(protocols); i++) {
		if (protocols[i].magic == magic) {
			*protocol = i;
			return NULL;
		}
	}
	return error_create("unknown kind of trace unit %#" PRIx64, magic);
}

/* Reads the block at *@words and moves past it. */
static struct error *parse_block(struct etm_info *info, bool counted, const uint64_t **words,
				 const uint64_t *end)
{
	const uint64_t *block = *words;
	size_t header = counted ? BLOCK_HEADER_WORDS : BLOCK_PARAMETER_COUNT;
	size_t left = end - block;
	struct etm_unit unit = { .timestamp_source = ETM_TIMESTAMP_UNKNOWN };

	if (left < header)
		return error_create("it is cut short");
	TRY(find_protocol(block[BLOCK_MAGIC], &unit.protocol));

	size_t registers = protocols[unit.protocol].registers;
	uint64_t count = counted ? block[BLOCK_PARAMETER_COUNT] : registers;

	if (count < registers || count > left - header)
		return error_create("it is cut short");
	if (block[BLOCK_CPU] > INT_MAX)
		return error_create("there is no CPU %" PRIu64, block[BLOCK_CPU]);
	unit.cpu = (int)block[BLOCK_CPU];
	read_parameters(&unit, block + header, count);
	array_push(&info->units, unit);
	*words += header + count;
	return NULL;
}

struct error *etm_info_parse(struct etm_info *info, const uint64_t *words, size_t count)
{
	*info = (struct etm_info){};
	if (count < ETM_INFO_HEADER_WORDS)
		return error_create("the CoreSight header is cut short");

	const uint64_t *end = words + count;
	uint64_t version = words[ETM_INFO_VERSION];
	uint32_t blocks = words[ETM_INFO_PMU_AND_CPUS];

	if (version > ETM_INFO_ALLOCATED_IDS)
		return error_create("the CoreSight header has the unknown version %" PRIu64,
				    version);
	info->pmu_type = words[ETM_INFO_PMU_AND_CPUS] >> 32;
	info->snapshot = words[ETM_INFO_SNAPSHOT];
	words += ETM_INFO_HEADER_WORDS;
	for (uint32_t i = 0; i < blocks; i++)
		TRY(error_wrap(parse_block(info, version != ETM_INFO_FIXED_BLOCKS, &words, end),
			       "trace unit %" PRIu32 " of the CoreSight header", i));
	return NULL;
}

void etm_info_deinit(struct etm_info *info)
{
	array_deinit(&info->units);
}
