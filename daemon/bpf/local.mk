BPF_FILES = \
	daemon/bpf/areas.bpf.h \
	daemon/bpf/bell.bpf.h \
	daemon/bpf/kernel.bpf.h \
	daemon/bpf/report.bpf.h \
	daemon/bpf/rules.bpf.h \
	daemon/bpf/sampler.bpf.c \
	daemon/bpf/waits.bpf.h \
	daemon/bpf/walk.bpf.h
EXTRA_DIST += $(BPF_FILES)
daemon_librecorder_a_SOURCES += daemon/bpf/shared.h

if HAVE_BPF
daemon_librecorder_a_SOURCES += daemon/opd_bpf.c daemon/bpf/object.S
daemon/bpf/object.$(OBJEXT): daemon/bpf/sampler.bpf.o
else
daemon_librecorder_a_SOURCES += daemon/opd_bpf_absent.c
endif

# libbpf needs the types that come with -g, but not the DWARF.
CLEANFILES += daemon/bpf/sampler.bpf.o
daemon/bpf/sampler.bpf.o: $(BPF_FILES) daemon/bpf/shared.h libop/unwind/frame.h \
		libop/unwind/rule.h libop/unwind/step.h
	$(AM_V_GEN)$(MKDIR_P) daemon/bpf && \
	$(CLANG) -target bpf -mcpu=v3 -ffreestanding -std=gnu11 -O2 -g $(BPF_TARGET_FLAGS) \
		-ffile-prefix-map=$(abs_top_builddir)=. -I$(top_srcdir) $(BPF_CFLAGS) \
		$(STRICT_WARNINGS) -Wno-missing-prototypes $(WERROR) \
		-c -o $@.tmp $(top_srcdir)/daemon/bpf/sampler.bpf.c && \
	$(LLVM_STRIP) --strip-debug -o $@ $@.tmp && rm $@.tmp
