/* Why a PMU is missing: the wrong CPU, a virtual machine, or a driver that is not there. */
#include "util/record/kernel/pmu.h"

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
