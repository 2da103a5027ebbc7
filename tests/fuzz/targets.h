/*
 * The fuzz targets. Each takes one input, in a working directory that seeds.py has furnished.
 *
 * Most write the input to a file and run itrace's own commands on it, so that whatever a parser
 * lets through also meets the decoders, the analyses and the output. Any exit status is fine; a
 * sanitizer's report, a leak, a hang or a huge allocation is a fault.
 */
#pragma once

#include "util/base/common.h"

typedef void fuzz_target(const uint8_t *bytes, size_t size);

fuzz_target fuzz_perfdata, fuzz_pt, fuzz_etm, fuzz_snapshot, fuzz_jitdump, fuzz_archive,
	fuzz_profile, fuzz_strings;
