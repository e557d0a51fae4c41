/* Inlined calls, a cold part, and a function for the linker to discard. Tests find the lines by
 * their comments. It is small, so that it can be built in many ways. */
#ifndef TOTAL
#define TOTAL total
#endif
#define INLINE __attribute__((always_inline)) inline

volatile int sink;

namespace shop
{
template <typename Amount> struct Till {
	INLINE static void TOTAL(Amount amount)
	{
		sink = amount * 12345; /* innermost */
	}
};

namespace
{
struct Clerk {
	INLINE void serve(int customers)
	{
		for (int i = 0; i < customers; i++)
			Till<int>::TOTAL(sink); /* middle */
	}
};
} // namespace

__attribute__((noinline, cold)) void complain()
{
	sink = -1;
}

__attribute__((noinline)) void checkout(int customers)
{
	if (sink == 99) {
		complain();
		Clerk().serve(sink); /* cold */
		complain();
	}
	Clerk().serve(customers); /* outermost */
}
} // namespace shop

/* Discarded, it still claims the addresses from 0 to beyond the real code. */
#define TEN(statement)                                                                             \
	statement statement statement statement statement statement statement statement statement  \
		statement

void unused()
{
	TEN(TEN(TEN(sink = 1; sink = 2;))) /* discarded */
}

int main(int argc, char **)
{
	shop::checkout(argc);
	return 0;
}
