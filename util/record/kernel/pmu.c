#include "util/record/kernel/pmu.h"

#include <ctype.h>

#define PMU_DIRECTORY "sys/bus/event_source/devices"

void pmu_list(const char *root, struct name_list *names)
{
	sysfs_list(root, PMU_DIRECTORY, names);
}

bool pmu_exists(const char *root, const char *name)
{
	AUTO_FREE char *path = xasprintf(PMU_DIRECTORY "/%s/type", name);

	return sysfs_exists(root, path);
}

/* Parses "config1:0-7,32". */
static bool field_parse(const char *text, struct pmu_field *field)
{
	static const char *const words[PMU_CONFIG_WORDS] = { "config:", "config1:", "config2:",
							     "config3:" };
	CLEANUP(id_list_deinit) struct id_list bits = { 0 };

	while (!starts_with(text, words[field->word])) {
		if (++field->word == PMU_CONFIG_WORDS)
			return false;
	}

	struct error *error = parse_id_list("format", text + strlen(words[field->word]), &bits);

	if (error || *array_last(&bits.ids) >= 64) {
		error_destroy(error);
		return false;
	}
	array_for_each(bit, &bits.ids)
		field->mask |= UINT64_C(1) << *bit;
	return true;
}

static void pmu_read_fields(struct pmu *pmu)
{
	AUTO_FREE char *directory = xasprintf("%s/format", pmu->directory);
	CLEANUP(name_list_deinit) struct name_list files = { 0 };

	sysfs_list(pmu->directory, "format", &files);
	array_for_each(name, &files.names) {
		AUTO_FREE char *text = sysfs_text(directory, *name);
		struct pmu_field field = { 0 };

		if (text && field_parse(text, &field)) {
			field.name = xstrdup(*name);
			array_push(&pmu->fields, field);
		}
	}
}

/* Core PMUs list their CPUs in "cpus", uncore ones in "cpumask"; CoreSight has a link to each. */
static void pmu_read_cpus(struct pmu *pmu)
{
	CLEANUP(name_list_deinit) struct name_list entries = { 0 };

	sysfs_list(pmu->directory, ".", &entries);
	array_for_each(entry, &entries.names) {
		AUTO_FREE char *cpus = NULL;

		if (!strcmp(*entry, "cpus") || !strcmp(*entry, "cpumask"))
			cpus = sysfs_text(pmu->directory, *entry);
		else if (!strncmp(*entry, "cpu", 3) && isdigit((unsigned char)(*entry)[3]))
			cpus = xstrdup(*entry + 3);
		if (cpus)
			error_destroy(parse_id_list(*entry, cpus, &pmu->cpus));
	}
}

struct pmu *pmu_open(const char *root, const char *name)
{
	if (!pmu_exists(root, name))
		return NULL;

	struct pmu *pmu = xcalloc(1, sizeof(*pmu));

	pmu->name = xstrdup(name);
	pmu->directory = xasprintf("%s/" PMU_DIRECTORY "/%s", root, name);
	pmu->type = sysfs_number(pmu->directory, "type", 10, UINT32_MAX);
	pmu_read_fields(pmu);
	pmu_read_cpus(pmu);
	return pmu;
}

void pmu_close(struct pmu *pmu)
{
	if (!pmu)
		return;
	array_for_each(field, &pmu->fields)
		free(field->name);
	array_deinit(&pmu->fields);
	free(pmu->name);
	id_list_deinit(&pmu->cpus);
	free(pmu->directory);
	free(pmu);
}

void pmu_find_hybrid_cores(const char *root, struct pmu_set *cores)
{
	CLEANUP(name_list_deinit) struct name_list names = { 0 };

	pmu_list(root, &names);
	array_for_each(name, &names.names) {
		AUTO_FREE char *path = xasprintf(PMU_DIRECTORY "/%s/cpus", *name);
		struct pmu *pmu = sysfs_exists(root, path) ? pmu_open(root, *name) : NULL;

		/* One kind may have all its CPUs offline. */
		if (pmu && pmu->cpus.ids.count)
			array_push(&cores->pmus, pmu);
		else
			pmu_close(pmu);
	}
	if (cores->pmus.count == 1)
		pmu_set_deinit(cores);
}

void pmu_set_deinit(struct pmu_set *set)
{
	array_for_each(pmu, &set->pmus)
		pmu_close(*pmu);
	array_deinit(&set->pmus);
}

const struct pmu_field *pmu_field(const struct pmu *pmu, const char *name)
{
	array_for_each(field, &pmu->fields) {
		if (!strcmp(field->name, name))
			return field;
	}
	return NULL;
}

uint64_t pmu_mask(const struct pmu *pmu, const char *name)
{
	const struct pmu_field *field = pmu_field(pmu, name);

	return field ? field->mask : 0;
}

uint64_t pmu_capability(const struct pmu *pmu, const char *name)
{
	AUTO_FREE char *path = xasprintf("caps/%s", name);

	return sysfs_number(pmu->directory, path, 16, 0);
}

bool pmu_serves_cpu(const struct pmu *pmu, int cpu)
{
	return cpu < 0 || !pmu->cpus.ids.count || id_list_contains(&pmu->cpus, cpu);
}

uint64_t bits_deposit(uint64_t value, uint64_t mask)
{
	uint64_t word = 0;

	for (; mask; mask &= mask - 1, value >>= 1)
		word |= (value & 1) << __builtin_ctzll(mask);
	return word;
}

uint64_t bits_extract(uint64_t word, uint64_t mask)
{
	uint64_t value = 0;

	for (unsigned int bit = 0; mask; mask &= mask - 1, bit++)
		value |= (word >> __builtin_ctzll(mask) & 1) << bit;
	return value;
}

/* Why a PMU is missing: the wrong CPU, a virtual machine, or a driver that is not there. */

#define USE_SOFTWARE "or trace a command without hardware, with '-e native//' or '-e emulated//'"

/* The value of the first "KEY : VALUE" line, or "". The caller frees it. */
static char *cpuinfo_value(const char *root, const char *key)
{
	AUTO_FREE char *text = sysfs_text(root, "proc/cpuinfo");
	size_t length = strlen(key);

	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		if (strncmp(line, key, length) != 0)
			continue;
		line += length + strspn(line + length, " \t");
		if (*line == ':')
			return xstrdup(line + strspn(line, ": "));
	}
	return xstrdup("");
}

static bool cpu_has_flag(const char *root, const char *flag)
{
	AUTO_FREE char *flags = cpuinfo_value(root, "flags");

	for (char *rest = flags, *word; (word = strsep(&rest, " "));) {
		if (!strcmp(word, flag))
			return true;
	}
	return false;
}

static struct error *absent(const char *name, const char *reason, const char *cure)
{
	return error_hint(error_create("this machine has no %s PMU: %s", name, reason), "%s", cure);
}

static struct error *explain_intel_pt(const char *root, const char *name)
{
	AUTO_FREE char *vendor = cpuinfo_value(root, "vendor_id");

	if (!strcmp(vendor, "AuthenticAMD"))
		return absent(name, "AMD processors have no Processor Trace",
			      "record on an Intel processor, " USE_SOFTWARE);
	if (strcmp(vendor, "GenuineIntel") != 0)
		return absent(name, "its processor is not Intel's",
			      "record on an Intel processor, " USE_SOFTWARE);
	if (cpu_has_flag(root, "intel_pt"))
		return absent(
			name, "the processor has Processor Trace, but the kernel has no driver",
			"boot a kernel built with CONFIG_PERF_EVENTS and CONFIG_CPU_SUP_INTEL, " USE_SOFTWARE);
	if (cpu_has_flag(root, "hypervisor"))
		return absent(name, "it is a virtual machine, and its host hides Processor Trace",
			      "record on the host or on a bare-metal instance, " USE_SOFTWARE);
	return absent(name, "its processor has no Processor Trace, or the firmware turned it off",
		      "record on Broadwell or later, " USE_SOFTWARE);
}

static struct error *explain_cs_etm(const char *root, const char *name)
{
	AUTO_FREE char *implementer = cpuinfo_value(root, "CPU implementer");

	if (!*implementer)
		return absent(name, "its processor is not an Arm",
			      "record on an Arm processor with CoreSight, " USE_SOFTWARE);
	return absent(
		name, "the CoreSight drivers are not loaded",
		"run 'modprobe -a coresight-etm4x coresight-funnel coresight-replicator "
		"coresight-tmc coresight-trbe' (a virtual machine has no trace unit), " USE_SOFTWARE);
}

struct error *pmu_explain_missing(const char *root, const char *name)
{
	CLEANUP(name_list_deinit) struct name_list pmus = { 0 };

	pmu_list(root, &pmus);
	if (!pmus.names.count)
		return absent(name, "/sys/bus/event_source/devices is missing or empty",
			      "mount sysfs, on a kernel built with CONFIG_PERF_EVENTS");
	if (!strcmp(name, "intel_pt"))
		return explain_intel_pt(root, name);
	if (!strcmp(name, "cs_etm"))
		return explain_cs_etm(root, name);

	AUTO_FREE char *names = name_list_join(&pmus);

	return error_hint(error_usage("this machine has no PMU called '%s'", name), "it has: %s",
			  names);
}
