// Calls a function ten times. Three of them throw, in a part that the compiler moves out.
namespace input
{
__attribute__((noipa)) int check(int value)
{
	if (value < 3)
		throw value;
	return value;
}
} // namespace input

int main()
{
	int refused = 0;

	for (int i = 0; i < 10; i++) {
		try {
			input::check(i);
		} catch (int) {
			refused++;
		}
	}
	return refused != 3;
}
