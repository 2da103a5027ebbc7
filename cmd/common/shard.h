/* --shard I/N, for the commands that can count a part of a trace. */
#pragma once

#include "cmd/common/input.h"

struct option_set shard_option_set(struct input *input);
extern const char shard_help[];
