// Inlined functions to which gcc gives no linkage name.
#define INLINED inline __attribute__((always_inline))

namespace shop
{
namespace
{
struct till {
	static INLINED void ring()
	{
		__asm__ volatile("nop");
	}
};
} // namespace
} // namespace shop

int main()
{
	auto first = []() __attribute__((always_inline))
	{
		__asm__ volatile("nop; nop");
	};
	auto second = []() __attribute__((always_inline))
	{
		__asm__ volatile("nop; nop; nop");
	};

	shop::till::ring();
	first();
	second();
}
