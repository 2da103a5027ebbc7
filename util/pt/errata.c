#include "util/pt/errata.h"

#include <stdio.h>
#include <string.h>

#include "util/base/common.h"

#define INTEL_CORE_FAMILY 6
#define SINCE_SKYLAKE (ERRATUM_BDM70 | ERRATUM_SKD022)
/* On a CPU that is not known, the workarounds that pass over no trace of the program's flow. */
#define UNKNOWN_CPU (SINCE_SKYLAKE | ERRATUM_SKZ84 | ERRATUM_APL12)

static const struct {
	uint8_t models[24]; /* up to a 0 */
	unsigned int errata;
} generations[] = {
	/* Broadwell */
	{ { 0x3d, 0x47, 0x4f, 0x56 }, ERRATUM_BDM64 | ERRATUM_BDM70 },
	/* Skylake to Comet Lake */
	{ { 0x4e, 0x5e, 0x8e, 0x9e, 0xa5, 0xa6 }, SINCE_SKYLAKE | ERRATUM_SKD007 },
	/* Xeons from Skylake to Granite Rapids */
	{ { 0x55, 0x6a, 0x6c, 0x8f, 0xad, 0xae, 0xcf }, SINCE_SKYLAKE | ERRATUM_SKZ84 },
	/* Cannon Lake to Panther Lake */
	{ { 0x66, 0x7d, 0x7e, 0x8c, 0x8d, 0x97, 0x9a, 0xa7, 0xa8, 0xaa, 0xac, 0xb5, 0xb7, 0xba,
	    0xbd, 0xbf, 0xc5, 0xc6, 0xcc },
	  SINCE_SKYLAKE },
	/* Goldmont */
	{ { 0x5c, 0x5f }, ERRATUM_APL12 },
	/* Later Atoms */
	{ { 0x7a, 0x86, 0x96, 0x9c, 0xaf, 0xb6, 0xdd }, 0 },
};

static bool is_model(const char *cpuid, unsigned int model)
{
	char prefix[32];
	int length =
		snprintf(prefix, sizeof(prefix), "GenuineIntel,%d,%u,", INTEL_CORE_FAMILY, model);

	return !strncmp(cpuid, prefix, length);
}

unsigned int pt_errata_of(const char *cpuid)
{
	for (size_t i = 0; cpuid && i < ARRAY_SIZE(generations); i++) {
		for (const uint8_t *model = generations[i].models; *model; model++) {
			if (is_model(cpuid, *model))
				return generations[i].errata;
		}
	}
	return UNKNOWN_CPU;
}
