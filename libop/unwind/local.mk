noinst_LIBRARIES += libop/libwalk.a
libop_libwalk_a_SOURCES = \
	libop/unwind/compile.c \
	libop/unwind/compile.h \
	libop/unwind/program.c \
	libop/unwind/program.h \
	libop/unwind/rule.h \
	libop/unwind/table.c \
	libop/unwind/table.h \
	libop/unwind/walk.c \
	libop/unwind/walk.h
