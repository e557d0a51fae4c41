# For the report tools. The recorder runs it only in its parser's process.
noinst_LIBRARIES += libop/libsymbols.a
libop_libsymbols_a_CPPFLAGS = $(AM_CPPFLAGS) $(LZMA_CFLAGS) $(DEBUGINFOD_CFLAGS)
libop_libsymbols_a_SOURCES = \
	libop/symbols/binary.c \
	libop/symbols/binary.h \
	libop/symbols/cfi.c \
	libop/symbols/cfi.h \
	libop/symbols/debug_file.c \
	libop/symbols/debug_file.h \
	libop/symbols/debuginfod.c \
	libop/symbols/debuginfod.h \
	libop/symbols/demangle.c \
	libop/symbols/demangle.h \
	libop/symbols/demangle_java.c \
	libop/symbols/demangle_java.h \
	libop/symbols/eh_frame.c \
	libop/symbols/eh_frame.h \
	libop/symbols/fields.h \
	libop/symbols/functions.c \
	libop/symbols/functions.h \
	libop/symbols/go.c \
	libop/symbols/go.h \
	libop/symbols/landmarks.c \
	libop/symbols/landmarks.h \
	libop/symbols/lines.c \
	libop/symbols/lines.h \
	libop/symbols/object.c \
	libop/symbols/object.h \
	libop/symbols/outline.c \
	libop/symbols/outline.h \
	libop/symbols/plt.c \
	libop/symbols/plt.h \
	libop/symbols/scopes.c \
	libop/symbols/scopes.h \
	libop/symbols/shorten.c \
	libop/symbols/shorten.h \
	libop/symbols/source.c \
	libop/symbols/source.h \
	libop/symbols/spans.c \
	libop/symbols/spans.h \
	libop/symbols/split.c \
	libop/symbols/split.h \
	libop/symbols/symbols.c \
	libop/symbols/symbols.h \
	libop/symbols/tables.c \
	libop/symbols/tables.h \
	libop/symbols/unpack.c \
	libop/symbols/unpack.h \
	libop/symbols/view.c \
	libop/symbols/view.h

SYMBOL_LIBS = libop/libsymbols.a -liberty $(ELF_LIBS) $(LZMA_LIBS) -lz

dist_doc_DATA += docs/names.md

# What the system tests ask about addresses.
check_PROGRAMS += tests/tools/lookup
tests_tools_lookup_SOURCES = tests/tools/lookup.c
tests_tools_lookup_LDADD = $(SYMBOL_LIBS) libop/libop.a $(BASE_LIBS)
