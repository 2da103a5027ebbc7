#include "tests/unit/fake_root.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>

#include "tests/unit/unit.h"
#include "util/base/file.h"

#define OPEN_DIRECTORIES 16

static const char *const files[][2] = {
	{ "sys/devices/system/cpu/online", "0-1" },
	{ FAKE_PT "type", "8" },
	{ FAKE_PT "nr_addr_filters", "2" },
	{ FAKE_PT "max_nonturbo_ratio", "24" },
	{ FAKE_PT "tsc_art_ratio", "200:2" },
	{ FAKE_PT "format/pt", "config:0" },
	{ FAKE_PT "format/cyc", "config:1" },
	{ FAKE_PT "format/fup_on_ptw", "config:5" },
	{ FAKE_PT "format/mtc", "config:9" },
	{ FAKE_PT "format/tsc", "config:10" },
	{ FAKE_PT "format/noretcomp", "config:11" },
	{ FAKE_PT "format/ptw", "config:12" },
	{ FAKE_PT "format/branch", "config:13" },
	{ FAKE_PT "format/mtc_period", "config:14-17" },
	{ FAKE_PT "format/cyc_thresh", "config:19-22" },
	{ FAKE_PT "format/psb_period", "config:24-27" },
	{ FAKE_PT "caps/mtc", "1" },
	{ FAKE_PT "caps/mtc_periods", "249" },
	{ FAKE_PT "caps/psb_cyc", "1" },
	{ FAKE_PT "caps/psb_periods", "3f" },
	{ FAKE_PT "caps/cycle_thresholds", "3fff" },
	{ FAKE_PT "caps/ptwrite", "0" },
	{ FAKE_ETM "type", "9" },
	{ FAKE_ETM "nr_addr_filters", "8" },
	{ FAKE_ETM "format/cycacc", "config:12" },
	{ FAKE_ETM "format/contextid", "config:14" },
	{ FAKE_ETM "format/contextid1", "config:14" },
	{ FAKE_ETM "format/contextid2", "config:15" },
	{ FAKE_ETM "format/timestamp", "config:28" },
	{ FAKE_ETM "format/retstack", "config:29" },
	{ FAKE_ETM "format/sinkid", "config2:0-31" },
	{ FAKE_ETM "format/cc_threshold", "config3:0-11" },
	{ FAKE_ETM "sinks/tmc_etf0", "0x11c1f0aa" },
	{ FAKE_ETM "sinks/tmc_etr0", "0xa7a3b2c4" },
	{ FAKE_ETM "cpu0/trcidr/trcidr0", "0x28000ea1" },
	{ FAKE_ETM "cpu0/trcidr/trcidr1", "0x4100f403" },
	{ FAKE_ETM "cpu0/trcidr/trcidr2", "0x488" },
	{ FAKE_ETM "cpu0/mgmt/trcauthstatus", "0xcc" },
	{ FAKE_ETM "cpu1/trcidr/trcidr0", "0x28000ea1" },
	{ FAKE_ETM "cpu1/trcidr/trcidr2", "0x488" },
};

static void keep_notice(void *context, const char *message)
{
	buffer_printf(context, "%s\n", message);
}

int fake_root_create(void **state)
{
	struct fake_root *root = xcalloc(1, sizeof(*root));

	root->path = xasprintf("%s/itrace-root-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	assert_non_null(mkdtemp(root->path));
	root->notifier = (struct notifier){ keep_notice, &root->notices };
	fake_root_new_plan(root);
	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		fake_root_write(root, files[i][0], files[i][1]);
	*state = root;
	return 0;
}

int fake_root_destroy(void **state)
{
	struct fake_root *root = *state;

	fake_root_remove(root, "");
	record_plan_deinit(&root->plan);
	buffer_deinit(&root->notices);
	free(root->path);
	free(root);
	return 0;
}

struct record_plan *fake_root_new_plan(struct fake_root *root)
{
	record_plan_deinit(&root->plan);
	root->plan = (struct record_plan){ .root = root->path, .notifier = &root->notifier };
	root->notices.size = 0;
	return &root->plan;
}

void fake_root_write_bytes(const struct fake_root *root, const char *name, const void *bytes,
			   size_t size)
{
	AUTO_FREE char *path = xasprintf("%s/%s", root->path, name);
	AUTO_FREE char *directory = xstrndup(path, strrchr(path, '/') - path);

	assert_success(file_make_directories(directory, 0700));

	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	assert_success(file_write_all(fd, path, bytes, size));
}

void fake_root_write(const struct fake_root *root, const char *name, const char *text)
{
	AUTO_FREE char *line = xasprintf("%s\n", text);

	fake_root_write_bytes(root, name, line, strlen(line));
}

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int kind,
			UNUSED struct FTW *place)
{
	return remove(path);
}

void fake_root_remove(const struct fake_root *root, const char *name)
{
	AUTO_FREE char *path = xasprintf("%s/%s", root->path, name);

	assert_int_equal(nftw(path, remove_entry, OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS), 0);
}
