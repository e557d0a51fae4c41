AC_PREREQ([2.69])
AC_INIT([Opsight], [0.1.0], [], [opsight])
AC_CONFIG_SRCDIR([daemon/oprofiled.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_CANONICAL_HOST
AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
AC_SYS_LARGEFILE
AM_PROG_AR
AM_PROG_AS
AC_PROG_RANLIB
PKG_PROG_PKG_CONFIG

m4_define([OP_MISSING], [AC_MSG_ERROR([$1 is missing; packages.txt lists what the build needs])])

AC_CHECK_DECL([PERF_FORMAT_LOST], [], [OP_MISSING([<linux/perf_event.h> of Linux 6.0 or later])],
	      [[#include <linux/perf_event.h>]])
AC_CHECK_FUNC([pidfd_open], [], [OP_MISSING([glibc 2.36 or later])])
PKG_CHECK_MODULES([BASE], [popt libzstd libxxhash], [], [OP_MISSING([popt, zstd or xxHash])])
PKG_CHECK_MODULES([JSON], [json-c >= 0.15], [], [OP_MISSING([json-c])])
PKG_CHECK_MODULES([ELF], [libelf libdw], [], [OP_MISSING([libelf or libdw])])
AC_CHECK_LIB([bfd], [bfd_fdopenr], [:], [OP_MISSING([libbfd])])
PKG_CHECK_MODULES([LZMA], [liblzma], [], [OP_MISSING([liblzma])])
AC_CHECK_LIB([z], [inflate], [:], [OP_MISSING([zlib])])
AC_CHECK_LIB([opcodes], [disassembler], [:], [OP_MISSING([libopcodes])], [-lbfd])
AC_CHECK_LIB([iberty], [cplus_demangle], [:], [OP_MISSING([libiberty])])

# OP_OPTIONAL(NAME, PREFIX, MODULE, PURPOSE): a library that is needed unless --without-NAME.
AC_DEFUN([OP_OPTIONAL], [
	AC_ARG_WITH([$1], [AS_HELP_STRING([--without-$1], [build without $3, and so without $4])])
	AS_IF([test "$with_$1" != no], [
		PKG_CHECK_MODULES([$2], [$3], [], [OP_MISSING([$3, which --without-$1 leaves out,])])
		AC_DEFINE([HAVE_$2], [1], [Define if $3 is there.])])])

OP_OPTIONAL([debuginfod], [DEBUGINFOD], [libdebuginfod], [fetching debug files])
OP_OPTIONAL([curl], [CURL], [libcurl], [opship and opreport --from])
OP_OPTIONAL([microhttpd], [MICROHTTPD], [libmicrohttpd], [opserve])
AM_CONDITIONAL([HAVE_MICROHTTPD], [test "$with_microhttpd" != no])
OP_OPTIONAL([ncurses], [NCURSES], [ncursesw], [optop])
AM_CONDITIONAL([HAVE_NCURSES], [test "$with_ncurses" != no])
OP_OPTIONAL([protobuf], [PROTOBUF], [libprotobuf-c], [pprof and Pyroscope])
AM_CONDITIONAL([HAVE_PROTOBUF], [test "$with_protobuf" != no])
AS_IF([test "$with_protobuf" != no], [
	AC_CHECK_PROG([PROTOC_C], [protoc-c], [protoc-c])
	AS_IF([test -z "$PROTOC_C"], [OP_MISSING([protoc-c, which --without-protobuf leaves out,])])])
OP_OPTIONAL([seccomp], [SECCOMP], [libseccomp], [names for JIT code])

dnl It has no pkg-config file, and is loaded when it is needed.
AC_ARG_WITH([pfm], [AS_HELP_STRING([--without-pfm],
				   [build without libpfm4, and so without vendors' names of events])])
AS_IF([test "$with_pfm" != no], [
	AC_CHECK_HEADER([perfmon/pfmlib.h], [], [OP_MISSING([libpfm4, which --without-pfm leaves out,])])
	AC_DEFINE([HAVE_PFM], [1], [Define if libpfm4 is there.])])

AS_CASE([$host_cpu], [x86_64], [], [aarch64], [BPF_TARGET_FLAGS=-DOP_FOR_ARM64], [with_bpf=no])
OP_OPTIONAL([bpf], [BPF], [libbpf >= 1.0], [unwinding in the kernel and --off-cpu])
AM_CONDITIONAL([HAVE_BPF], [test "$with_bpf" != no])
AC_ARG_VAR([CLANG], [the compiler for BPF])
AS_IF([test "$with_bpf" != no], [
	AC_CHECK_PROG([CLANG], [clang], [clang])
	AC_CHECK_PROG([LLVM_STRIP], [llvm-strip], [llvm-strip])
	AS_IF([test -z "$CLANG" || test -z "$LLVM_STRIP"],
	      [OP_MISSING([clang or llvm-strip, which --without-bpf leaves out,])])
	dnl With BPF as its target, clang does not look where Debian has <asm/types.h>.
	AC_SUBST([BPF_TARGET_FLAGS],
		 ["$BPF_TARGET_FLAGS -idirafter /usr/include/$($CC -print-multiarch)"])])

dnl libipt has no pkg-config file, and Debian has it only for x86.
AC_ARG_WITH([ipt], [AS_HELP_STRING([--without-ipt], [build without libipt, and so without Intel PT])],
	    [], [AS_CASE([$host_cpu], [x86_64], [], [with_ipt=no])])
AS_IF([test "$with_ipt" != no], [
	AC_CHECK_LIB([ipt], [pt_insn_next], [AC_SUBST([IPT_LIBS], [-lipt])],
		     [OP_MISSING([libipt, which --without-ipt leaves out,])])
	AC_DEFINE([HAVE_IPT], [1], [Define if libipt is there.])])

dnl --with-java is OProfile's name for it. Only the headers are needed, and any JDK's will do.
AC_ARG_WITH([java], [AS_HELP_STRING([--with-java=JDK],
				    [build the JVMTI agent with this JDK (default: any that is found)])])
AC_MSG_CHECKING([for a JDK with jvmti.h])
jdk=no
AS_CASE([$with_java],
	[no], [],
	[''|yes], [
		javac_home=$(readlink -f "$(command -v javac)" | sed 's|/bin/javac$||')
		for home in "$JAVA_HOME" "$javac_home" /usr/lib/jvm/*; do
			AS_IF([test -n "$home" && test -f "$home/include/jvmti.h"], [jdk=$home; break])
		done],
	[AS_IF([test -f "$with_java/include/jvmti.h"], [jdk=$with_java])])
AC_MSG_RESULT([$jdk])
AS_IF([test "$jdk" != no],
      [AC_SUBST([JDK_CFLAGS], ["-isystem $jdk/include -isystem $jdk/include/linux"])],
      [test -z "$with_java"],
      [AC_MSG_WARN([the JVMTI agent for Java is not built; install a JDK, or use --with-java=JDK])],
      [test "$with_java" != no],
      [AC_MSG_ERROR([--with-java=$with_java leads to no JDK with include/jvmti.h])])
AM_CONDITIONAL([HAVE_JDK], [test "$jdk" != no])

dnl Only the tests need these, and make check says so if they are absent.
PKG_CHECK_MODULES([CHECK], [check >= 0.15], [have_check=yes], [have_check=no])
AM_CONDITIONAL([HAVE_CHECK], [test "$have_check" = yes])
AC_PATH_PROG([PYTHON], [python3], [python3])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make compiler warnings errors])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR], [-Werror])])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
