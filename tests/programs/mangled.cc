/* mangled MILLISECONDS: spends them in a member of a class template. */
#include "work.h"

namespace shop
{
template <typename Amount> struct Till {
	VISIBLE static void total(Amount milliseconds)
	{
		spin(milliseconds);
	}
};
} // namespace shop

int main(int argc, char **argv)
{
	shop::Till<long>::total(amount(argc, argv));
	return 0;
}
