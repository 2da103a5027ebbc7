#include "arch/arm64/etm_units.h"

/* Fields of the ID registers. */
#define TRCIDR0_BRANCH_BROADCAST (1u << 5)
#define TRCIDR0_CYCLE_COUNTS (1u << 7)
#define TRCIDR0_RETURN_STACK (1u << 9)
#define TRCIDR0_TIMESTAMP_SIZE (0x1fu << 24)
#define TRCIDR2_CONTEXT_ID_SIZE (0x1fu << 5)
#define TRCIDR2_VMID_SIZE (0x1fu << 10)
#define TRCIDR2_VMID_OPTION (0x3u << 29)

#define THREAD_ID_BYTES 4

static void read_v4_registers(struct etm_unit *unit, const char *directory)
{
	uint32_t architecture = sysfs_number(directory, "mgmt/trcdevarch", 16, 0);

	unit->protocol = etm_devarch_is_ete(architecture) ? ETM_PROTOCOL_ETE : ETM_PROTOCOL_ETMV4;
	unit->trcdevarch = unit->protocol == ETM_PROTOCOL_ETE ? architecture : 0;
	unit->trcidr0 = sysfs_number(directory, "trcidr/trcidr0", 16, 0);
	unit->trcidr1 = sysfs_number(directory, "trcidr/trcidr1", 16, 0);
	unit->trcidr2 = sysfs_number(directory, "trcidr/trcidr2", 16, 0);
	unit->trcidr8 = sysfs_number(directory, "trcidr/trcidr8", 16, 0);
	unit->trcauthstatus = sysfs_number(directory, "mgmt/trcauthstatus", 16, 0);
}

static void read_v3_registers(struct etm_unit *unit, const char *directory)
{
	unit->etmccer = sysfs_number(directory, "mgmt/etmccer", 16, 0);
	unit->etmidr = sysfs_number(directory, "mgmt/etmidr", 16, 0);
	unit->protocol = etm_idr_is_ptm(unit->etmidr) ? ETM_PROTOCOL_PTM : ETM_PROTOCOL_ETMV3;
}

void etm_units_add(struct etm_info *info, const struct pmu *pmu, int cpu)
{
	AUTO_FREE char *directory = xasprintf("%s/cpu%d", pmu->directory, cpu);
	struct etm_unit unit = {
		.cpu = cpu,
		.trace_id = etm_legacy_trace_id(cpu),
		.timestamp_source = sysfs_number(directory, "ts_source", 10, ETM_TIMESTAMP_UNKNOWN),
	};

	if (sysfs_exists(directory, "trcidr/trcidr0"))
		read_v4_registers(&unit, directory);
	else if (sysfs_exists(directory, "mgmt/etmidr"))
		read_v3_registers(&unit, directory);
	else
		return;
	array_push(&info->units, unit);
}

uint64_t etm_units_fewest(const struct etm_info *info, const struct pmu *pmu, const char *resource)
{
	uint64_t fewest = UINT64_MAX;

	array_for_each(unit, &info->units) {
		AUTO_FREE char *path = xasprintf("cpu%d/%s", unit->cpu, resource);

		fewest = min_u64(fewest, sysfs_number(pmu->directory, path, 16, UINT64_MAX));
	}
	return fewest;
}

bool etm_unit_is_v3(const struct etm_unit *unit)
{
	return unit->protocol == ETM_PROTOCOL_ETMV3 || unit->protocol == ETM_PROTOCOL_PTM;
}

bool etm_unit_supports(const struct etm_unit *unit, uint64_t attr_bit)
{
	switch (attr_bit) {
	case ETM_ATTR_BRANCH_BROADCAST:
		return unit->trcidr0 & TRCIDR0_BRANCH_BROADCAST;
	case ETM_ATTR_CYCLE_COUNTS:
		return unit->trcidr0 & TRCIDR0_CYCLE_COUNTS;
	case ETM_ATTR_RETURN_STACK:
		return unit->trcidr0 & TRCIDR0_RETURN_STACK;
	case ETM_ATTR_TIMESTAMPS:
		return unit->trcidr0 & TRCIDR0_TIMESTAMP_SIZE;
	case ETM_ATTR_CONTEXT_ID_EL1:
		return bits_extract(unit->trcidr2, TRCIDR2_CONTEXT_ID_SIZE) == THREAD_ID_BYTES;
	case ETM_ATTR_CONTEXT_ID_EL2:
		return unit->trcidr2 & TRCIDR2_VMID_OPTION &&
		       bits_extract(unit->trcidr2, TRCIDR2_VMID_SIZE) >= THREAD_ID_BYTES;
	default:
		return false;
	}
}

void etm_units_adopt_ids(struct etm_info *info, const uint8_t *ids)
{
	bool taken[ETM_TRACE_ID_COUNT] = { false };
	size_t announced = 0;
	uint8_t spare = 1;

	for (size_t i = 0; i < info->units.count; i++) {
		if (ids[i] && taken[ids[i]])
			return;
		taken[ids[i]] = true;
		announced += !!ids[i];
	}
	if (!announced || info->units.count > ETM_TRACE_ID_LAST)
		return;
	for (size_t i = 0; i < info->units.count; i++) {
		while (!ids[i] && taken[spare])
			spare++;
		info->units.items[i].trace_id = ids[i] ? ids[i] : spare++;
	}
}
