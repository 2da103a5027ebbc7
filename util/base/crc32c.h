/*
 * CRC-32C, with the processor's instruction where there is one. zlib's CRC-32 does not use one, and
 * is too slow to run beside the decoder.
 */
#pragma once

#include "util/base/common.h"

/* @crc is that of the bytes before these, or 0. */
uint32_t crc32c(uint32_t crc, const void *bytes, size_t size);
/* Stores the CRC of each block of @bytes in @crcs. The last block may be short. */
void crc32c_blocks(const void *bytes, size_t size, size_t block_size, uint32_t *crcs);
