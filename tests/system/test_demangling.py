"""The full, short and brief forms of C++ and Rust names."""

import re

from lookups import LookupTest

STRING = "NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
# The mangled name, its short form and its brief form.
NAMES = (
    ("_ZN4shop4TillIiE5totalEi", "shop::Till<int>::total(int)", "shop::Till<int>::total"),
    ("_Z3maxIiET_S0_S0_", "int max<int>(int, int)", "max<int>"),
    ("_Z1fv.constprop.0.cold", "f() [clone .constprop.0] [clone .cold]", "f.constprop.0.cold"),
    ("_Znwm@plt", "operator new(unsigned long)@plt", "operator new@plt"),
    (f"_Z1f{STRING}", "f(std::string)", "f"),
    ("_Z1fIJicEEvDpT_", "void f<int, char>(int, char)", "f<int, char>"),
    ("_Z4nameB5cxx11v", "name()", "name"),
    ("_ZNSt3__16vectorIiNS_9allocatorIiEEE5clearEv", "std::vector<int>::clear()",
     "std::vector<int>::clear"),
    (f"_ZNSt3mapI{STRING}iSt4lessIS5_ESaISt4pairIKS5_iEEEixERS9_",
     "std::map<std::string, int>::operator[](std::string const&)",
     "std::map<std::string, int>::operator[]"),
    ("_ZNSt10unique_ptrI1ASt14default_deleteIS0_EED2Ev", "std::unique_ptr<A>::~unique_ptr()",
     "std::unique_ptr<A>::~unique_ptr"),
    # What is not the default tells one function from another, and stays.
    ("_Z1fSt3setIiSt7greaterIiESaIiEE", "f(std::set<int, std::greater<int>>)", "f"),
    ("_Z1fSt3setIiSt4lessIvESaIiEE", "f(std::set<int, std::less<void>>)", "f"),
    ("_Z1fN2my6vectorIiSaIiEEE", "f(my::vector<int, std::allocator<int>>)", "f"),
    ("_Z1fN2my3std6vectorIiSaIiEEE", "f(my::std::vector<int, std::allocator<int>>)", "f"),
    ("_ZNK1AclEi", "A::operator()(int) const", "A::operator()"),
    ("_ZNK1AltERKS_", "A::operator<(A const&) const", "A::operator<"),
    ("_ZN1AIiEptEv", "A<int>::operator->()", "A<int>::operator->"),
    ("_ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_PKc",
     "std::ostream& std::operator<< <std::char_traits<char>>(std::ostream&, char const*)",
     "std::operator<< <std::char_traits<char>>"),
    ("_ZN12_GLOBAL__N_11fEv", "(anonymous namespace)::f()", "(anonymous namespace)::f"),
    ("_ZZNK1A1fEiENKUlcE_clEc", "A::f(int) const::{lambda(char)#1}::operator()(char) const",
     "A::f::{lambda(char)#1}::operator()"),
    ("_ZNSt8functionIFviEE4swapERS1_",
     "std::function<void (int)>::swap(std::function<void (int)>&)",
     "std::function<void (int)>::swap"),
    ("_ZThn8_N1A1fEi", "non-virtual thunk to A::f(int)", "non-virtual thunk to A::f"),
    ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write", "core::fmt::write"),
    ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.123", "core::fmt::write", "core::fmt::write"),
    ("_RNvNtCs1234_4core3fmt5write", "core::fmt::write", "core::fmt::write"),
    ("main", "", ""),
    ("_Z", "", ""),
    ("i", "", ""),
)


class Demangling(LookupTest):
    def forms(self, names):
        rows = self.converse([self.tool, "--demangle"], names).splitlines()
        self.assertEqual(len(rows), len(names))
        return [tuple(row.split("\t")) for row in rows]

    def test_short_and_brief_forms(self):
        for (name, *expected), forms in zip(NAMES, self.forms([row[0] for row in NAMES])):
            with self.subTest(name):
                self.assertEqual(list(forms[1:]), expected)

    def test_full_form_is_that_of_binutils(self):
        library = self.execute("c++", "-print-file-name=libstdc++.so").out.strip()
        names = re.findall(r" [TW] (_Z\w+)", self.execute("nm", "-D", library).out)
        self.assertGreater(len(names), 1000)
        self.assertEqual([forms[0] for forms in self.forms(names)],
                         self.converse(["c++filt", "--no-verbose"], names).splitlines())

    def test_long_name_is_demangled(self):
        self.assertEqual(self.forms(["_ZN" + "5outer" * 300 + "1fEv"])[0][2], "outer::" * 300 + "f")

    def test_hostile_names_end_soon(self):
        digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
        earlier = [*digits, *("1" + digit for digit in digits)]
        doubling = "_Z1f1AIiiE" + "".join(f"S_IS{each}_S{each}_E" for each in earlier)
        pack = f"_Z1fDp1AI{'S_I' * 50}ii{''.join(f'ES{each}_' for each in earlier[:50])}E"
        names = [doubling, pack,
                 "_Z1f" + "P" * 8000 + "i", "_Z1f" + "1AI" * 2000 + "i" + "E" * 2000,
                 "_Z1f" + "F" * 8000, "_R" + "Nv" * 4000, "_RINvC1a1f" + "R" * 8000 + "uE",
                 "_RNvB_1a", "_Z" + "1a" * 10**6]
        self.assertEqual([forms[:2] for forms in self.forms(names)], [("", "")] * len(names))
        self.assertEqual(self.forms(["_Z1f" + "1AI" * 200 + "i" + "E" * 200])[0][2], "f")
