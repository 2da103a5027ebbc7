/*
 * Decoding builds and drops large arrays in quick succession. Left to itself, malloc() maps each
 * anew, and faulting them in a page at a time takes a tenth of a report.
 */
#pragma once

/* Makes malloc() keep its memory, in huge pages. That holds for the process: not for a library. */
void malloc_tune(void);
