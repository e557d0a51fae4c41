/* hot MILLISECONDS: main calls outer, which calls middle, which calls inner, which uses the time.
 */
#include "work.h"

VISIBLE void inner(long milliseconds)
{
	spin(milliseconds);
}

VISIBLE void middle(long milliseconds)
{
	inner(milliseconds);
	NO_TAIL_CALL();
}

VISIBLE void outer(long milliseconds)
{
	middle(milliseconds);
	NO_TAIL_CALL();
}

int main(int argc, char **argv)
{
	outer(amount(argc, argv));
	return 0;
}
