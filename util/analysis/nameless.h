/* Advice for a profile of which much lies in code without names. */
#pragma once

#include "util/profile/profile.h"

/*
 * One line, for the caller to free, that says how much is nameless, where, and how to get names.
 * NULL if little is.
 */
char *nameless_advice(const struct profile *profile);
