// Inlined functions, templates, namespaces and aliases, for the tests of symbols and lines.
#include <cstdio>
#include <cstdlib>

namespace shapes
{
template <typename T> static inline __attribute__((always_inline)) T square(T side)
{
	return side * side;
}

static inline __attribute__((always_inline)) int cube(int side)
{
	return square(side) * side + std::rand();
}

struct box {
	int side;
	__attribute__((noinline)) int volume() const
	{
		return cube(side) + 1;
	}
};
} // namespace shapes

extern "C" {
__attribute__((noinline)) int __first(int value)
{
	return value + std::rand();
}
int second(int) __attribute__((alias("__first")));
int a_long_weak_name(int) __attribute__((weak, alias("__first")));

int legacy_rust(int) __asm__("_ZN4core3fmt5write17h0123456789abcdefE");
int legacy_rust(int value)
{
	return value * 3;
}

int rust_v0(int) __asm__("_RNvNtCs1234_7mycrate3foo3bar");
int rust_v0(int value)
{
	return value * 5;
}
}

int main(int argc, char **)
{
	std::printf("%d\n", shapes::box{ argc }.volume() + second(argc));
}
