/*
 * The faults of Intel PT that a decoder must work around, by Intel's names for them.
 *
 * A workaround reads some packets otherwise than the manual does, so on a CPU without the erratum
 * it would misread trace or hide damage. Those for SKD010, APL11 and SKL014 are not listed, as they
 * can do neither: the first two follow a gap, and the third follows from the address filters.
 */
#pragma once

enum pt_erratum {
	ERRATUM_BDM64 = 1 << 0,	 /* the target of a branch just before an abort may be wrong */
	ERRATUM_BDM70 = 1 << 1,	 /* PSB+ may have a FUP while tracing is off */
	ERRATUM_SKD007 = 1 << 2, /* an OVF may cut a CYC short */
	ERRATUM_SKD022 = 1 << 3, /* a VM entry that turns tracing off may come with a FUP */
	ERRATUM_SKZ84 = 1 << 4,	 /* in a guest, a TMA may be garbage and one byte too long */
	ERRATUM_APL12 = 1 << 5,	 /* an OVF may be followed by a FUP while tracing is off */
};

/* Those of a CPU. @cpuid is as in perf.data, "GenuineIntel,6,85,4", or NULL. */
unsigned int pt_errata_of(const char *cpuid);
