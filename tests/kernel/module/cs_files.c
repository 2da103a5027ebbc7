#include "cs_files.h"
#include "unit.h"

#define FORMAT_FOLDER                                                                       \
	FOLDER("format", TEXT_FILE("preset", "config:0-3"),                                 \
	       TEXT_FILE("branch_broadcast", "config:8"), TEXT_FILE("cycacc", "config:12"), \
	       TEXT_FILE("contextid", "config:14"), TEXT_FILE("contextid1", "config:14"),   \
	       TEXT_FILE("contextid2", "config:15"), TEXT_FILE("timestamp", "config:28"),   \
	       TEXT_FILE("retstack", "config:29"), TEXT_FILE("sinkid", "config2:0-31"),     \
	       TEXT_FILE("configid", "config2:32-63"))
#define SINK_FILE(name, id) TEXT_FILE(name, __stringify(id))

static const struct attribute_group *pmu_without_sinks[] = { FORMAT_FOLDER, NULL };

static const struct attribute_group *pmu_with_etr[] = {
	FORMAT_FOLDER,
	FOLDER("sinks", SINK_FILE("tmc_etr0", SINK_ID_ETR)),
	NULL,
};

static const struct attribute_group *pmu_with_trbe[] = {
	FORMAT_FOLDER,
	FOLDER("sinks", SINK_FILE("tmc_etr0", SINK_ID_ETR), SINK_FILE("trbe0", SINK_ID_TRBE0),
	       SINK_FILE("trbe1", SINK_ID_TRBE1)),
	NULL,
};

static const struct attribute_group *etm3_registers[] = {
	FOLDER("mgmt", TEXT_FILE("etmccer", "0x344008f2"), TEXT_FILE("etmidr", "0x410cf250")),
	NULL,
};

#define RESOURCE_FILES(counters) \
	TEXT_FILE("nr_addr_cmp", __stringify(COMPARATOR_PAIRS)), TEXT_FILE("nr_cntr", counters)
#define ETM4_FOLDERS(counters)                                                            \
	FOLDER(NULL, RESOURCE_FILES(counters)),                                           \
		FOLDER("trcidr", TEXT_FILE("trcidr0", "0x28000ea1"),                      \
		       TEXT_FILE("trcidr1", "0x4100f403"), TEXT_FILE("trcidr2", "0x488"), \
		       TEXT_FILE("trcidr8", "0x0")),                                      \
		FOLDER("mgmt", TEXT_FILE("trcauthstatus", "0xcc"),                        \
		       TEXT_FILE("trcdevarch", "0x47704a13"))

static const struct attribute_group *etm4_registers[] = { ETM4_FOLDERS("0x2"), NULL };
static const struct attribute_group *small_etm4_registers[] = { ETM4_FOLDERS("0x0"), NULL };

static const struct attribute_group *ete_registers[] = {
	FOLDER(NULL, TEXT_FILE("ts_source", "1"), RESOURCE_FILES("0x2")),
	FOLDER("trcidr", TEXT_FILE("trcidr0", "0x2801cea1"), TEXT_FILE("trcidr1", "0x4100fff0"),
	       TEXT_FILE("trcidr2", "0xd0001088"), TEXT_FILE("trcidr8", "0x0")),
	FOLDER("mgmt", TEXT_FILE("trcauthstatus", "0x88"), TEXT_FILE("trcdevarch", "0x47705a13")),
	NULL,
};

static const struct cs_model models[] = {
	{ "etm3", pmu_with_etr, etm3_registers, .is_silent = true },
	{ "etm4", pmu_with_etr, etm4_registers },
	{ "etm4-small", pmu_with_etr, small_etm4_registers, .lacks_counters = true },
	{ "empty", pmu_without_sinks },
	{ "ete", pmu_with_trbe, ete_registers, .has_trbe = true },
};

static DEFINE_PER_CPU(struct device *, devices);

const struct cs_model *cs_model_find(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(models); i++)
		if (!strcmp(models[i].name, name))
			return &models[i];
	return NULL;
}

static int create_one(struct pmu *pmu, const struct cs_model *model, int cpu)
{
	char name[16];

	snprintf(name, sizeof(name), "etm%d", cpu);
	struct device *device = root_device_register(name);
	if (IS_ERR(device))
		return PTR_ERR(device);
	per_cpu(devices, cpu) = device;

	snprintf(name, sizeof(name), "cpu%d", cpu);
	return device_add_groups(device, model->cpu_folders) ?:
		       sysfs_create_link(&pmu->dev->kobj, &device->kobj, name);
}

int cs_cpu_files_create(struct pmu *pmu, const struct cs_model *model)
{
	int cpu;

	if (!model->cpu_folders)
		return 0;
	for_each_online_cpu(cpu)
	{
		int error = create_one(pmu, model, cpu);
		if (error)
			return error;
	}
	return 0;
}

void cs_cpu_files_destroy(void)
{
	int cpu;

	for_each_possible_cpu(cpu) if (per_cpu(devices, cpu))
		root_device_unregister(per_cpu(devices, cpu));
}
