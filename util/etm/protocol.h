/*
 * The bytes of ETMv4 and ETE instruction trace, and of the frames that carry it to a shared sink.
 *
 * A packet is a header byte and a payload. A "continued" number is little-endian groups of seven
 * bits, with bit 7 set in every byte but the last.
 */
#pragma once

#define ETM_CONTINUED 0x80

enum etm_header {
	ETM_HEADER_EXTENSION = 0x00,  /* then an enum etm_extension */
	ETM_HEADER_TRACE_INFO = 0x01, /* then ETM_INFO_HAS_ bits and a continued number for each */
	ETM_HEADER_TIMESTAMP = 0x02, /* continued, but a ninth byte has 8 bits; |1: cycles follow */
	ETM_HEADER_TRACE_ON = 0x04,
	ETM_HEADER_FUNCTION_RETURN = 0x05,
	ETM_HEADER_EXCEPTION = 0x06, /* then ETM_EXCEPTION_INFO(), then an address packet */
	ETM_HEADER_EXCEPTION_RETURN = 0x07,
	ETM_HEADER_INSTRUMENTATION = 0x09,
	ETM_HEADER_TRANSACTION_START = 0x0a,
	ETM_HEADER_TRANSACTION_COMMIT = 0x0b,
	ETM_HEADER_CYCLE_COUNT_2 = 0x0c, /* to 0x0d */
	ETM_HEADER_CYCLE_COUNT_1 = 0x0e, /* |1: the count is unknown */
	ETM_HEADER_CYCLE_COUNT_3 = 0x10, /* to 0x1f */
	ETM_HEADER_COMMIT = 0x2d,
	ETM_HEADER_CANCEL_1 = 0x2e,   /* to 0x2f */
	ETM_HEADER_MISPREDICT = 0x30, /* to 0x33 */
	ETM_HEADER_CANCEL_2 = 0x34,   /* to 0x37 */
	ETM_HEADER_CANCEL_3 = 0x38,   /* to 0x3f */
	ETM_HEADER_IGNORE = 0x70,
	ETM_HEADER_EVENT = 0x71, /* to 0x7f */
	ETM_HEADER_SAME_CONTEXT = 0x80,
	ETM_HEADER_CONTEXT = 0x81, /* then ETM_CONTEXT_ bits, the VMID, the context id */

	/*
	 * IS0 is A64 and A32, IS1 is T32. An IS0 address starts with a byte of bits 8:2. A short
	 * one may continue with bits 16:9. A long one has a byte of bits 15:9, then whole bytes.
	 * Other bits are those of the newest of the three addresses in the history.
	 */
	ETM_HEADER_ADDRESS_CONTEXT_32_IS0 = 0x82,
	ETM_HEADER_ADDRESS_CONTEXT_32_IS1 = 0x83,
	ETM_HEADER_ADDRESS_CONTEXT_64_IS0 = 0x85,
	ETM_HEADER_ADDRESS_CONTEXT_64_IS1 = 0x86,
	ETM_HEADER_TIMESTAMP_MARKER = 0x88,
	ETM_HEADER_ADDRESS_MATCH = 0x90, /* | an index into the history; 0 is the newest */
	ETM_HEADER_ADDRESS_SHORT_IS0 = 0x95,
	ETM_HEADER_ADDRESS_SHORT_IS1 = 0x96,
	ETM_HEADER_ADDRESS_32_IS0 = 0x9a,
	ETM_HEADER_ADDRESS_32_IS1 = 0x9b,
	ETM_HEADER_ADDRESS_64_IS0 = 0x9d,
	ETM_HEADER_ADDRESS_64_IS1 = 0x9e,
	ETM_HEADER_Q_MATCH = 0xa0, /* a Q element's count follows its address */
	ETM_HEADER_Q_SHORT_IS0 = 0xa5,
	ETM_HEADER_Q_32_IS0 = 0xaa,
	ETM_HEADER_Q_COUNT = 0xac,
	ETM_HEADER_Q_BARE = 0xaf,
	ETM_HEADER_SOURCE_MATCH = 0xb0,
	ETM_HEADER_SOURCE_SHORT_IS0 = 0xb4,
	ETM_HEADER_SOURCE_SHORT_IS1 = 0xb5,
	ETM_HEADER_SOURCE_32_IS0 = 0xb6,
	ETM_HEADER_SOURCE_32_IS1 = 0xb7,
	ETM_HEADER_SOURCE_64_IS0 = 0xb8,
	ETM_HEADER_SOURCE_64_IS1 = 0xb9,

	/* Every branch has an atom: E if it was taken, else N. Oldest first, and 1 for E: */
	ETM_HEADER_ATOM_6 = 0xc0,	 /* | N to 20: N + 3 times E, then E */
	ETM_HEADER_ATOM_6_THEN_N = 0xe0, /* | N to 20: N + 3 times E, then N */
	ETM_HEADER_ATOM_5_NNNNN = 0xd5,
	ETM_HEADER_ATOM_5_NENEN = 0xd6,
	ETM_HEADER_ATOM_5_ENENE = 0xd7,
	ETM_HEADER_ATOM_5_NEEEE = 0xf5,
	ETM_HEADER_ATOM_4_NEEE = 0xdc,
	ETM_HEADER_ATOM_4_NNNN = 0xdd,
	ETM_HEADER_ATOM_4_NENE = 0xde,
	ETM_HEADER_ATOM_4_ENEN = 0xdf,
	ETM_HEADER_ATOM_2 = 0xd8, /* | two atoms, the oldest in bit 0 */
	ETM_HEADER_ATOM_1 = 0xf6, /* | one atom */
	ETM_HEADER_ATOM_3 = 0xf8, /* | three atoms, the oldest in bit 0 */
};

#define ETM_ATOM_6_LEAST_RUN 3
#define ETM_ATOM_6_LONGEST_RUN 23
#define ETM_ADDRESS_HISTORY 3

enum etm_extension {
	ETM_EXTENSION_ASYNC = 0x00,
	ETM_EXTENSION_DISCARD = 0x03,
	ETM_EXTENSION_OVERFLOW = 0x05,
};

/* Eleven zeros and then ETM_ASYNC_END. Trace Info, which clears all history, comes after it. */
#define ETM_ASYNC_SIZE 12
#define ETM_ASYNC_END 0x80

#define ETM_INFO_HAS_FLAGS 0x01
#define ETM_INFO_HAS_SPECULATION 0x04
#define ETM_INFO_HAS_CYCLE_THRESHOLD 0x08
#define ETM_INFO_FLAG_IN_TRANSACTION 0x40

#define ETM_CONTEXT_LEVEL_MASK 0x03
#define ETM_CONTEXT_AARCH64 0x10
#define ETM_CONTEXT_NON_SECURE 0x20
#define ETM_CONTEXT_HAS_VMID 0x40
#define ETM_CONTEXT_HAS_ID 0x80

enum etm_exception {
	ETM_EXCEPTION_RESET = 0x00,
	ETM_EXCEPTION_CALL = 0x02, /* SVC, HVC, SMC */
	ETM_EXCEPTION_TRAP = 0x03,
	ETM_EXCEPTION_ALIGNMENT = 0x0a,
	ETM_EXCEPTION_INSTRUCTION_FAULT = 0x0b,
	ETM_EXCEPTION_DATA_FAULT = 0x0c,
	ETM_EXCEPTION_IRQ = 0x0e,
	ETM_EXCEPTION_FIQ = 0x0f,
	ETM_EXCEPTION_TRANSACTION_FAILURE = 0x18,
};

/*
 * The address after an exception is where execution would have gone on. ADDRESS_FOLLOWS is the
 * usual form. In the other, that address is also the target of the branch before the exception.
 */
#define ETM_EXCEPTION_ADDRESS_FOLLOWS 0x01
#define ETM_EXCEPTION_ADDRESS_IS_TARGET 0x40
#define ETM_EXCEPTION_INFO(type) ((type) << 1 | ETM_EXCEPTION_ADDRESS_FOLLOWS)

/*
 * A frame is 15 bytes and a byte of flags, one for each even byte. An odd byte is data. An even
 * byte with bit 0 clear is data whose bit 0 is its flag. With bit 0 set it is a new trace id
 * in bits 7:1, which takes effect at once, or after the next byte if its flag is set. Id 0 pads.
 */
#define ETM_FRAME_SIZE 16
#define ETM_FRAME_PAYLOAD 15
#define ETM_FRAME_NEW_ID 0x01
#define ETM_FRAME_NULL_ID 0x00
/* As little-endian numbers. Four full syncs in place of a frame are a barrier: trace was lost. */
#define ETM_FRAME_FULL_SYNC 0x7fffffffu
#define ETM_FRAME_HALF_SYNC 0x7fffu
