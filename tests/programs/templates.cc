/* templates COUNT: takes COUNT page faults in each of two instances of a template. */
#include <string>

#include "lines.h"

namespace shop
{
template <typename Amount> struct Till {
	INLINED void ring(char *page)
	{
		poke(page);
	}
};

template <typename Amount> VISIBLE void checkout(const std::string &, char *page, Amount count)
{
	while (count--)
		Till<Amount>::ring(page);
}
} // namespace shop

int main(int argc, char **argv)
{
	void *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (page == MAP_FAILED)
		abort();
	shop::checkout(argv[0], (char *)page, amount(argc, argv));
	shop::checkout(argv[0], (char *)page, (int)amount(argc, argv));
	return 0;
}
