"""Writes random x86-64 code, with every kind of branch and operand that a translator must rewrite.

All registers, the flags and the red zone stay live across branches, and end up in `state`, so a
slip changes what the program prints. No address does, and none decides a branch.
"""

import itertools
import random

# rcx and r11 are the ones that the native unit borrows.
REGISTERS = "rax rbx rdx rsi rdi rbp r8 r9 r10 r12 r13 r14 r15".split() + 4 * ["rcx", "r11"]
ALL_REGISTERS = sorted(set(REGISTERS))
CONDITIONS = "o no b ae e ne be a s ns p np l ge le g".split()
ARITHMETIC_FLAGS = 0x8c5
STATE_SIZE = 512
FUNCTIONS = 7
# Targets that are this far apart share a slot in the native unit's tables.
SLOT_PERIOD = 1 << 16

OPERATIONS = """
add %{a}, %{b}|adc %{a}, %{b}|sbb ${small}, %{a}|xor %{a}, %{b}|cmp %{a}, %{b}|test ${small}, %{a}
inc %{a}|neg %{a}|rol ${bits}, %{a}|rcl %{a}|imul ${odd}, %{a}, %{b}|bswap %{a}|xchg %{a}, %{b}
lea {small}(%{a},%{b},4), %{c}|cmov{cc} %{a}, %{b}|set{cc} %r11b|movabs ${wide}, %{a}|cmc
push %{a}; pop %{b}|mulx %{a}, %{b}, %{c}|shlx %{a}, %{b}, %{c}|movq %{a}, %xmm11|movq %xmm11, %{a}
add {data}, %{a}|xor %{a}, {data}|mov {data}, %{a}|mov {data}, %r11d|mov {data}, %si|mov {data}, %ah
mov %{a}, {data}|cmpb ${small}, {data}|addl ${odd}, {data}|imul ${odd}, {data}, %{a}
push {data}; pop {data}|shlx %rdi, {data}, %rsi|rorx ${bits}, {data}, %{a}|lock xadd %{a}, {data}
lock cmpxchg %{a}, {data}|vpshufd ${bits}, {data}, %xmm11|vpaddq {data}, %xmm6, %xmm11
pextrq $1, %xmm11, {data}|lea {data}, %{a}; mov (%{a}), %{a}|mov %{a}, %fs:scratch@tpoff
add %fs:scratch@tpoff, %{a}|endbr64|nopw 0(%r11,%r11)
lea {data}, %rsi; lea {data}, %rdi; mov $5, %ecx; rep movsb; mov $1, %esi; mov $2, %edi
mov $110, %eax; syscall; mov $3, %eax; mov $4, %ecx; mov $5, %r11d
""".strip().replace("\n", "|").split("|")

# Each goes to {to}, whose address is at {slot}.
INDIRECT = """
lea {to}(%rip), %{a}; {how} *%{a}|{how} *{slot}(%rip)|lea {slot}(%rip), %{a}; notrack {how} *(%{a})
lea {slot}-8(%rip), %r11; mov $1, %ecx; {how} *(%r11,%rcx,8)
lea {to}(%rip), %{a}; mov %{a}, -64(%rsp); {how} *-64(%rsp)
lea {to}(%rip), %{a}; mov %{a}, %fs:pointer@tpoff; {how} *%fs:pointer@tpoff
""".strip().replace("\n", "|").split("|")


class Writer:
    def __init__(self, seed, is_shared):
        self.dice = random.Random(seed)
        self.is_shared = is_shared
        self.numbers = itertools.count()
        self.data = []
        self.far_code = []

    def label(self):
        return f".L{next(self.numbers)}"

    def choose(self, forms):
        # A library reaches its thread-local variables in another way.
        return self.dice.choice([form for form in forms if not self.is_shared or "%fs" not in form])

    def operation(self):
        dice = self.dice
        a, b, c = dice.choices(REGISTERS, k=3)
        return self.choose(OPERATIONS).format(
            a=a, b=b, c=c, cc=dice.choice(CONDITIONS), small=dice.randrange(100),
            bits=dice.randrange(1, 64), odd=dice.randrange(1 << 30) | 1, wide=dice.getrandbits(63),
            data=f".Lstate+{16 * dice.randrange(8, STATE_SIZE // 16)}(%rip)")

    def operations(self, most=4):
        return "\n".join(self.operation() for _ in range(self.dice.randint(0, most)))

    def use_flags(self):
        """What a target begins with: it needs the flags, or replaces them."""
        return self.dice.choice([
            f"pushf; andq ${ARITHMETIC_FLAGS}, (%rsp); add (%rsp), %rbx; lea 8(%rsp), %rsp",
            "adc %rax, %rbx", f"set{self.dice.choice(CONDITIONS)} %dl", "sub %rbx, %rdx", ""])

    def slot(self, target):
        slot = self.label()
        self.data.append(f"{slot}: .quad {target}")
        return slot

    def indirect(self, how, target):
        """The branch, and what makes its target forget the addresses in registers."""
        register = self.dice.choice(REGISTERS)
        form = self.choose(INDIRECT)
        spoilt = {register} if "{a}" in form else {"r11"} if "r11" in form else set()
        return (form.format(how=how, to=target, a=register, slot=self.slot(target)),
                "\n".join(f"mov $9, %{name}" for name in spoilt))

    def condition(self, callees, depth):
        end = self.label()
        branch = self.dice.choice(4 * [f"j{self.dice.choice(CONDITIONS)} {end}"] + [
            f"{{disp32}} jne {end}", f".byte 0xf2; js {end}",
            *(f"and $1, %ecx; {short} 1f; jmp {end}; 1:"
              for short in ("jrcxz", "jecxz", "loop", "loope", "loopne", "addr32 loop"))])
        return f"{branch}\n{self.statements(callees, depth + 1)}\n{end}: {self.use_flags()}"

    def many_conditions(self, *_):
        """More in a row than fit into a register, and no flags to spare."""
        return "\n".join(f"j{self.dice.choice(CONDITIONS)} 1f; rcl %rbx; 1:"
                         for _ in range(self.dice.randint(10, 80)))

    def loop(self, callees, depth):
        start, turns = self.label(), self.dice.randint(1, 4)
        if self.dice.randrange(2):
            return f"mov ${20 * turns}, %ecx; {start}: adc %rcx, %rbx; loop {start}"
        return (f"push ${turns}; {start}: {self.statements(callees, depth + 1)}\n"
                f"decq (%rsp); jnz {start}; lea 8(%rsp), %rsp")

    def jump(self, *_):
        target = self.label()
        branch, cleanup = self.dice.choice([self.indirect("jmp", target), (f"jmp {target}", "")])
        return (f"mov %rdx, -8(%rsp); mov %rbx, -128(%rsp); {branch}; ud2\n{target}: {cleanup}\n"
                f"adc -8(%rsp), %rbx; xor -128(%rsp), %rdx")

    def colliding_jump(self, *_):
        target, back = self.label(), self.label()
        self.far_code.append(f".balign {SLOT_PERIOD}; {target}: {self.use_flags()}; jmp {back}")
        return f"jmp *{self.slot(target)}(%rip); {back}:"

    def call(self, callees, _):
        if not callees:
            return ""
        callee, entry, end = self.dice.choice(callees), self.label(), self.label()
        branch, cleanup = self.dice.choice([self.indirect("call", entry), (f"call {entry}", "")])
        return (f"{branch}; {self.use_flags()}; jmp {end}\n"
                f"{entry}: {cleanup}\njmp {callee}; {end}:")

    def odd_return(self, *_):
        target = self.label()
        form = self.dice.choice([
            "call 1f; 1: lea 8(%rsp), %rsp",
            "push %rax; push %rbx; call 1f; jmp 2f; 1: add 8(%rsp), %rdx; ret $16; 2:",
            "push {slot}(%rip); ret; ud2",
            "call 1f; sub %rax, %rax; ud2; 1: lea 8(%rsp), %rsp; push {slot}(%rip); ret",
            "call 1f; jmp 3f; 1: call 2f; ud2; 2: lea 8(%rsp), %rsp; rep ret; 3:",
            "mov ${depth}, %ecx; call 1f; jmp 3f; 1: loop 2f; ret; 2: call 1b; cmc; "
            ".byte 0xf2; ret; 3:",
        ]).format(slot=self.slot(target), depth=self.dice.choice([3, 64, 65, 150]))
        return f"{form}\n{target}: {self.use_flags()}"

    def statements(self, callees, depth):
        kinds = [self.jump, self.call, self.call, self.odd_return]
        if depth < 2:
            kinds += 3 * [self.condition] + [self.loop, self.many_conditions]
        if len(self.far_code) < 4:
            kinds.append(self.colliding_jump)
        return "\n".join(f"{self.operations()}\n{self.dice.choice(kinds)(callees, depth)}"
                         for _ in range(self.dice.randint(1, 12 >> 2 * min(depth, 1))))

    def program(self):
        names = [f"random_{number}" for number in range(FUNCTIONS)]
        functions = [f"{name}: {self.use_flags()}\n{self.statements(names[:index][:3], 0)}\nret"
                     for index, name in enumerate(names)]
        saved = "rbx rbp r12 r13 r14 r15".split()
        fields = [f".Lstate+{8 * index}(%rip)" for index in range(len(ALL_REGISTERS))]
        return "\n".join([
            ".text; .globl run_random, random_start, random_end, state; .balign 4096",
            ".type run_random, @function; random_start: run_random:",
            *(f"push %{name}" for name in saved), "pxor %xmm6, %xmm6; pxor %xmm11, %xmm11",
            *(f"mov {field}, %{name}" for name, field in zip(ALL_REGISTERS, fields)),
            "cmp %rax, %rbx", *(f"call {name}" for name in names),
            *(f"mov %{name}, {field}" for name, field in zip(ALL_REGISTERS, fields)),
            *(f"pop %{name}" for name in reversed(saved)), "ret",
            *functions, *self.far_code, "random_end:",
            ".data; .balign 64; state: .Lstate:",
            *(f".quad {self.dice.getrandbits(64)}" for _ in range(STATE_SIZE // 8)), *self.data,
            '.section .tbss, "awT", @nobits; scratch: .zero 8; pointer: .zero 8',
            '.section .note.GNU-stack, "", @progbits', ""])


def random_assembly(seed, is_shared):
    return Writer(seed, is_shared).program()
