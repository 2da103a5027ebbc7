/* Looks at each block that QEMU translates, and gives it its callbacks. */
#pragma once

#include "arch/emulated/plugin/qemu_api.h"

qemu_translate_callback translate_block;
