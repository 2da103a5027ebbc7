// Threads that throw exceptions through several frames and take signals while they do.
#include <atomic>
#include <csetjmp>
#include <csignal>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace
{
constexpr int threads = 3;
constexpr int rounds = 4;

std::atomic<int> handled, caught, escaped;
thread_local sigjmp_buf escape;

struct Shape {
	virtual ~Shape() = default;
	virtual int descend(int depth) const = 0;
};

struct Thrower : Shape {
	__attribute__((noinline)) int descend(int depth) const override
	{
		std::string unwound(depth + 32, 'x');

		if (!depth)
			throw std::runtime_error(unwound);
		raise(SIGUSR1);
		return descend(depth - 1) + unwound.size();
	}
};

void work(const Shape &shape)
{
	for (int round = 0; round < rounds; round++) {
		try {
			shape.descend(round);
		} catch (const std::exception &) {
			caught++;
		}
	}
	if (!sigsetjmp(escape, 1))
		raise(SIGUSR2);
	else
		escaped++;
}
} // namespace

int main()
{
	Thrower thrower;
	std::vector<std::thread> workers;

	signal(SIGUSR1, [](int) { handled++; });
	signal(SIGUSR2, [](int) { siglongjmp(escape, 1); });
	for (int i = 0; i < threads; i++)
		workers.emplace_back([&] { work(thrower); });
	for (auto &worker : workers)
		worker.join();
	return !(handled == threads * rounds * (rounds - 1) / 2 && caught == threads * rounds &&
		 escaped == threads);
}
