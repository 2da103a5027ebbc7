/*
 * The counters of a hybrid Intel CPU: cpu_core serves CPU 0 and cpu_atom CPU 1. Every event of
 * theirs counts the numbers that are spelled.
 */
#pragma once

/* These do nothing without the module's parameter `hybrid`. */
int cores_create(void);
void cores_destroy(void);

/* Counts one number on this CPU, with interrupts off. */
void cores_count(void);
