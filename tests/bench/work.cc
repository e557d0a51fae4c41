// Work for the C++ compiler: containers, algorithms and regular expressions for many types.
#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <regex>
#include <sstream>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

template <int Kind> struct Item {
	std::string name;
	std::variant<long, double, std::string> value;

	friend bool operator<(const Item &one, const Item &other)
	{
		return std::tie(one.name, one.value) < std::tie(other.name, other.value);
	}
};

template <int Kind> static std::string summarise(const std::vector<std::string> &words)
{
	std::unordered_map<std::string, std::shared_ptr<Item<Kind>>> by_name;
	std::map<Item<Kind>, std::function<long(long)>> actions;
	std::vector<Item<Kind>> items;
	std::ostringstream text;

	for (const auto &word : words)
		if (std::regex_match(word, std::regex("[a-z]+[0-9]*")))
			items.push_back({ word, long{ Kind } });
	std::stable_sort(items.begin(), items.end());
	for (const auto &item : items) {
		by_name[item.name] = std::make_shared<Item<Kind>>(item);
		actions[item] = [size = item.name.size()](long x) { return x * size + Kind; };
	}
	for (const auto &[item, action] : actions)
		std::visit([&](const auto &value) { text << value; }, by_name[item.name]->value);
	return text.str();
}

template <int... Kinds>
static std::string summarise_all(const std::vector<std::string> &words,
				 std::integer_sequence<int, Kinds...>)
{
	return (summarise<Kinds>(words) + ...);
}

std::string work(const std::vector<std::string> &words)
{
	return summarise_all(words, std::make_integer_sequence<int, 2>());
}
