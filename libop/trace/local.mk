noinst_LIBRARIES += libop/libtrace.a
libop_libtrace_a_SOURCES = \
	libop/trace/branch.h \
	libop/trace/bts.c \
	libop/trace/decode.h \
	libop/trace/exits.c \
	libop/trace/exits.h \
	libop/trace/pt.c \
	libop/trace/x86.c \
	libop/trace/x86.h

TRACE_LIBS = libop/libtrace.a $(IPT_LIBS)

dist_doc_DATA += docs/calls.md
