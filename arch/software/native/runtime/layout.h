/*
 * The offsets from %gs that translated code and entry.S use. %gs points to the running thread's
 * struct native_thread, and its segment follows that. thread.c checks them all.
 */
#pragma once

#define GS_SELF 0
#define GS_SPILL 8
#define GS_PROGRAM_R11 16
#define GS_PARKED_OUTCOMES 24
#define GS_OPERAND 32
#define GS_RESUME 40
#define GS_EXIT 48
#define GS_RETURN_TOP 52
#define GS_POSTPONED 56
#define GS_CODE 64
#define GS_REASON 72

/* The addresses of entry.S's routines, which may be out of the code cache's reach. */
#define GS_ENTER_BY_EXIT 80
#define GS_ENTER_BY_STOP 88
#define GS_ENTER_TO_STAMP 96
#define GS_FLUSH 104
#define GS_FLUSH_SPILLED 112

#define GS_FLAGS 120
#define GS_REGISTERS 128
#define GS_RETURNS 256
#define GS_PC 776
#define GS_MAY_SLEEP 784

#define GS_SEGMENT 8192
#define GS_OUTCOME_LIMIT (GS_SEGMENT + 16)
#define GS_LOG_LEFT (GS_SEGMENT + 128)
/* These two are indexed by ->left, times 8. */
#define GS_LOG_OUTCOMES GS_LOG_LEFT
#define GS_LOG_TARGET (GS_LOG_OUTCOMES + 8)
#define GS_LOG_STEP 2
#define GS_LOG_NO_TARGET (-0x7ffffffd)

/* Why a thread has entered the runtime. */
#define REASON_EXIT 0	     /* it took the exit whose record GS_EXIT locates */
#define REASON_STOP 1	     /* it would go on at GS_RESUME */
#define REASON_STAMP 2	     /* the same, after a timestamp */
#define REASON_SYSTEM_CALL 3 /* it has made the program's system call */
#define REASON_SETTLED 4     /* its registers are the program's already */

/* The flags for direction, alignment check and single steps. */
#define FLAGS_UNFIT_FOR_C 0x40500
