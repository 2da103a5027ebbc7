/* What reports call a place in the code, and a branch. Without an @image, @offset is an address. */
#pragma once

#include "util/isa/isa.h"
#include "util/output/table.h"

/* NAME+0xOFFSET, NAME at its start, or 0xADDRESS without a symbol. */
ALLOCATOR char *place_name(struct image *image, uint64_t offset);
/* For COLUMN_PLACE. */
struct cell cell_place(struct image *image, uint64_t offset);

/* As in JSON. NULL for what is no branch. */
const char *branch_name(enum branch_kind kind);
