#include "util/isa/x86_operands.h"

#include <Zydis/Zydis.h>

const char *x86_register_name(unsigned int number)
{
	return ZydisRegisterGetString(ZydisRegisterEncode(ZYDIS_REGCLASS_GPR64, number));
}

unsigned int x86_system_call_register(unsigned int argument)
{
	static const ZydisRegister registers[X86_SYSTEM_CALL_ARGUMENTS] = {
		ZYDIS_REGISTER_RDI, ZYDIS_REGISTER_RSI, ZYDIS_REGISTER_RDX,
		ZYDIS_REGISTER_R10, ZYDIS_REGISTER_R8,	ZYDIS_REGISTER_R9,
	};

	return ZydisRegisterGetId(registers[argument]);
}

struct system_call x86_system_call(uint64_t number)
{
	/* The host's own headers may be those of another architecture. */
	static const struct system_call calls[] = {
		[0] = { "read", 3 },
		[1] = { "write", 3 },
		[2] = { "open", 3 },
		[3] = { "close", 1 },
		[7] = { "poll", 3 },
		[16] = { "ioctl", 3 },
		[17] = { "pread64", 4 },
		[18] = { "pwrite64", 4 },
		[19] = { "readv", 3 },
		[20] = { "writev", 3 },
		[23] = { "select", 5 },
		[24] = { "sched_yield", 0 },
		[26] = { "msync", 3 },
		[34] = { "pause", 0 },
		[35] = { "nanosleep", 2 },
		[40] = { "sendfile", 4 },
		[42] = { "connect", 3 },
		[43] = { "accept", 3 },
		[44] = { "sendto", 6 },
		[45] = { "recvfrom", 6 },
		[46] = { "sendmsg", 3 },
		[47] = { "recvmsg", 3 },
		[59] = { "execve", 3 },
		[61] = { "wait4", 4 },
		[65] = { "semop", 3 },
		[69] = { "msgsnd", 4 },
		[70] = { "msgrcv", 5 },
		[72] = { "fcntl", 3 },
		[73] = { "flock", 2 },
		[74] = { "fsync", 1 },
		[75] = { "fdatasync", 1 },
		[128] = { "rt_sigtimedwait", 4 },
		[130] = { "rt_sigsuspend", 2 },
		[162] = { "sync", 0 },
		[202] = { "futex", 6 },
		[208] = { "io_getevents", 5 },
		[217] = { "getdents64", 3 },
		[219] = { "restart_syscall", 0 },
		[220] = { "semtimedop", 4 },
		[230] = { "clock_nanosleep", 4 },
		[232] = { "epoll_wait", 4 },
		[242] = { "mq_timedsend", 5 },
		[243] = { "mq_timedreceive", 5 },
		[247] = { "waitid", 5 },
		[257] = { "openat", 4 },
		[270] = { "pselect6", 6 },
		[271] = { "ppoll", 5 },
		[275] = { "splice", 6 },
		[276] = { "tee", 4 },
		[277] = { "sync_file_range", 4 },
		[278] = { "vmsplice", 4 },
		[281] = { "epoll_pwait", 6 },
		[285] = { "fallocate", 4 },
		[288] = { "accept4", 4 },
		[295] = { "preadv", 5 },
		[296] = { "pwritev", 5 },
		[299] = { "recvmmsg", 5 },
		[306] = { "syncfs", 1 },
		[307] = { "sendmmsg", 4 },
		[318] = { "getrandom", 3 },
		[326] = { "copy_file_range", 6 },
		[327] = { "preadv2", 6 },
		[328] = { "pwritev2", 6 },
		[333] = { "io_pgetevents", 6 },
		[426] = { "io_uring_enter", 6 },
		[437] = { "openat2", 4 },
		[441] = { "epoll_pwait2", 6 },
		[449] = { "futex_waitv", 5 },
	};

	if (number < ARRAY_SIZE(calls) && calls[number].name)
		return calls[number];
	return (struct system_call){ NULL, X86_SYSTEM_CALL_ARGUMENTS };
}

/* The bases of fs and gs, and vector registers, are not at hand. */
static bool operand_address(const ZydisDecodedInstruction *instruction,
			    const ZydisDecodedOperand *operand, uint64_t pc,
			    const uint64_t *registers, uint64_t *address)
{
	const ZydisRegister parts[] = { operand->mem.base, operand->mem.index };
	ZydisRegisterContext context = { 0 };

	if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY ||
	    operand->mem.type != ZYDIS_MEMOP_TYPE_MEM ||
	    operand->mem.segment == ZYDIS_REGISTER_FS || operand->mem.segment == ZYDIS_REGISTER_GS)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		ZydisRegisterClass class = ZydisRegisterGetClass(parts[i]);

		if (class == ZYDIS_REGCLASS_GPR64 || class == ZYDIS_REGCLASS_GPR32)
			context.values[parts[i]] = registers[(uint8_t)ZydisRegisterGetId(parts[i])];
	}

	ZyanU64 result;

	if (!ZYAN_SUCCESS(ZydisCalcAbsoluteAddressEx(instruction, operand, pc, &context, &result)))
		return false;
	*address = result;
	return true;
}

bool x86_refused_address(const uint8_t *code, size_t size, uint64_t pc, const uint64_t *registers,
			 uint64_t *address)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction instruction;
	ZydisDecoder decoder;
	unsigned int found = 0;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code, size, &instruction, operands)))
		return false;
	for (size_t i = 0; i < instruction.operand_count; i++) {
		if (!operand_address(&instruction, &operands[i], pc, registers, address))
			continue;
		if (!x86_is_canonical(*address))
			return true;
		found++;
	}
	/* A privileged instruction is refused wherever its operand is. */
	return found == 1 && instruction.meta.exception_class != ZYDIS_EXCEPTION_CLASS_NONE;
}
