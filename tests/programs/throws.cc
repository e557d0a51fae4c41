// Exceptions that pass through traced functions.
static volatile int sink;

namespace traced
{
__attribute__((noinline)) void leaf()
{
	sink = sink + 1;
}

// NOLINTNEXTLINE(misc-no-recursion)
__attribute__((noinline)) void dive(int depth, bool throws)
{
	if (depth)
		dive(depth - 1, throws);
	else if (throws)
		throw 1;
	sink = sink + 1;
}

__attribute__((noinline)) void guard(bool throws)
{
	try {
		dive(1, throws);
	} catch (int) {
		sink = 0;
	}
	leaf();
}
} // namespace traced

int main()
{
	for (int i = 0; i < 3; i++)
		traced::guard(i != 1);
}
