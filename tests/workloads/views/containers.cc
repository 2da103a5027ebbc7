// Ordinary C++: templates, recursion, virtual calls, the heap and exceptions.
#include <algorithm>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#define KEEP extern "C" __attribute__((noinline, noipa))

struct shape {
	virtual ~shape() = default;
	virtual long area() const = 0;
};

struct square : shape {
	long side = 3;
	long area() const override
	{
		return side * side;
	}
};

KEEP long count_words(int count)
{
	std::map<std::string, int> words;

	for (int i = 0; i < count; i++)
		words["a word that is on the heap " + std::to_string(i * 7919 % 503)]++;
	return words.size();
}

KEEP long sort_numbers(int count)
{
	std::vector<unsigned int> numbers;

	for (int i = 0; i < count; i++)
		numbers.push_back(i * 2654435761U);
	std::sort(numbers.begin(), numbers.end());
	return numbers[count / 2];
}

KEEP long sum_shapes(int count)
{
	std::vector<std::unique_ptr<shape>> shapes;
	long sum = 0;

	for (int i = 0; i < count; i++)
		shapes.push_back(std::make_unique<square>());
	for (const auto &each : shapes)
		sum += each->area();
	return sum;
}

KEEP long check(int round)
{
	if (round % 2)
		throw std::runtime_error("odd");
	return sort_numbers(2000);
}

KEEP long run_round(int round)
{
	long sum = count_words(1000) + sum_shapes(1000);

	try {
		sum += check(round);
	} catch (const std::exception &) {
		sum += count_words(100);
	}
	return sum;
}

int main()
{
	long sum = 0;

	for (int round = 0; round < 6; round++)
		sum += run_round(round);
	return !sum;
}
