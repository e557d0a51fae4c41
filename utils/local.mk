noinst_LIBRARIES += utils/libreport.a
utils_libreport_a_SOURCES = \
	utils/doctor/checks.c \
	utils/doctor/checks.h \
	utils/doctor/facts.h \
	utils/doctor/machine.c \
	utils/doctor/machine_checks.c \
	utils/doctor/profile_checks.c \
	utils/doctor/recent.c \
	utils/doctor/unwinding.c \
	utils/doctor/unwinding.h \
	utils/format/callgrind.c \
	utils/format/calls_json.c \
	utils/format/calls_text.c \
	utils/format/chart.c \
	utils/format/csv.c \
	utils/format/csv_writer.c \
	utils/format/csv_writer.h \
	utils/format/diff_text.c \
	utils/format/export.c \
	utils/format/export.h \
	utils/format/folded.c \
	utils/format/format.h \
	utils/format/heading.c \
	utils/format/heading.h \
	utils/format/json.c \
	utils/format/json_parts.h \
	utils/format/json_writer.c \
	utils/format/json_writer.h \
	utils/format/line.c \
	utils/format/line.h \
	utils/format/number.c \
	utils/format/number.h \
	utils/format/pprof.c \
	utils/format/pprof.h \
	utils/format/pprof_message.c \
	utils/format/pprof_message.h \
	utils/format/sheet.c \
	utils/format/sheet.h \
	utils/format/speedscope.c \
	utils/format/table.c \
	utils/format/text.c \
	utils/format/tree_json.c \
	utils/format/tree_text.c \
	utils/format/xml.c \
	utils/format/xml.h \
	utils/format/xml_document.c \
	utils/format/xml_document.h \
	utils/format/xml_head.c \
	utils/format/xml_tables.c \
	utils/profile/amount.h \
	utils/profile/arcs.c \
	utils/profile/arcs.h \
	utils/profile/callgraph.c \
	utils/profile/callgraph.h \
	utils/profile/calls.c \
	utils/profile/calls.h \
	utils/profile/cells.c \
	utils/profile/cells.h \
	utils/profile/cgroup.c \
	utils/profile/cgroup.h \
	utils/profile/choice.c \
	utils/profile/choice.h \
	utils/profile/code.c \
	utils/profile/code.h \
	utils/profile/coverage.c \
	utils/profile/coverage.h \
	utils/profile/derived.c \
	utils/profile/derived.h \
	utils/profile/detail_keys.c \
	utils/profile/detail_keys.h \
	utils/profile/details.c \
	utils/profile/details.h \
	utils/profile/diff.c \
	utils/profile/diff.h \
	utils/profile/filter.c \
	utils/profile/filter.h \
	utils/profile/folds.c \
	utils/profile/folds.h \
	utils/profile/follow.c \
	utils/profile/follow.h \
	utils/profile/groups.c \
	utils/profile/groups.h \
	utils/profile/image_paths.c \
	utils/profile/image_paths.h \
	utils/profile/jit_lines.c \
	utils/profile/jit_lines.h \
	utils/profile/load.c \
	utils/profile/merged.c \
	utils/profile/merged.h \
	utils/profile/named.c \
	utils/profile/named.h \
	utils/profile/names.c \
	utils/profile/names.h \
	utils/profile/oprofile_code.c \
	utils/profile/oprofile_code.h \
	utils/profile/oprofile_load.c \
	utils/profile/oprofile_load.h \
	utils/profile/oprofile_original.c \
	utils/profile/oprofile_original.h \
	utils/profile/order.c \
	utils/profile/order.h \
	utils/profile/original.c \
	utils/profile/original.h \
	utils/profile/path.c \
	utils/profile/path.h \
	utils/profile/paths.c \
	utils/profile/paths.h \
	utils/profile/profile.c \
	utils/profile/profile.h \
	utils/profile/quality.c \
	utils/profile/quality.h \
	utils/profile/report.c \
	utils/profile/report.h \
	utils/profile/saved.c \
	utils/profile/saved.h \
	utils/profile/shortfall.c \
	utils/profile/shortfall.h \
	utils/profile/spec.c \
	utils/profile/spec.h \
	utils/profile/stacks.c \
	utils/profile/stacks.h \
	utils/profile/stand_ins.c \
	utils/profile/stand_ins.h \
	utils/profile/steps.c \
	utils/profile/steps.h \
	utils/profile/stock.c \
	utils/profile/stock.h \
	utils/profile/taken.c \
	utils/profile/taken.h \
	utils/profile/through.c \
	utils/profile/through.h \
	utils/profile/timeline.c \
	utils/profile/timeline.h \
	utils/profile/trait_text.c \
	utils/profile/trait_text.h \
	utils/profile/tree.c \
	utils/profile/tree.h \
	utils/profile/vmlinux.c \
	utils/profile/vmlinux.h \
	utils/profile/waits.c \
	utils/profile/waits.h \
	utils/profile/when.c \
	utils/profile/when.h \
	utils/profile/wholeness.c \
	utils/profile/wholeness.h

EXTRA_DIST += utils/format/pprof.proto
PPROF_LIBS = $(PROTOBUF_LIBS) -lz
if HAVE_PROTOBUF
nodist_utils_libreport_a_SOURCES = generated/pprof.pb-c.c
CLEANFILES += generated/pprof.pb-c.c generated/pprof.pb-c.h
utils/format/pprof_message.$(OBJEXT): generated/pprof.pb-c.c
generated/pprof.pb-c.c: utils/format/pprof.proto
	$(AM_V_GEN)$(MKDIR_P) generated && \
		$(PROTOC_C) --proto_path=$(srcdir)/utils/format --c_out=generated pprof.proto
endif

bin_PROGRAMS += bin/ocount
dist_man_MANS += docs/man/ocount.1
noinst_LIBRARIES += utils/libcount.a
utils_libcount_a_SOURCES = \
	utils/ocount/layout.c \
	utils/ocount/layout.h \
	utils/ocount/meters.c \
	utils/ocount/meters.h \
	utils/ocount/target.c \
	utils/ocount/target.h
bin_ocount_SOURCES = utils/ocount/main.c utils/operf/workload.c utils/operf/workload.h
bin_ocount_LDADD = utils/libcount.a libop/libop.a $(BASE_LIBS)

bin_PROGRAMS += bin/ophelp
dist_man_MANS += docs/man/ophelp.1
bin_ophelp_SOURCES = \
	utils/ophelp/cpu_types.c \
	utils/ophelp/cpu_types.h \
	utils/ophelp/listing.c \
	utils/ophelp/listing.h \
	utils/ophelp/main.c \
	utils/ophelp/trial.c \
	utils/ophelp/trial.h
bin_ophelp_LDADD = libop/libop.a $(BASE_LIBS)

bin_PROGRAMS += bin/opannotate
dist_man_MANS += docs/man/opannotate.1
bin_opannotate_SOURCES = \
	libop/symbols/disassemble.c \
	libop/symbols/disassemble.h \
	utils/opannotate/assembly_view.c \
	utils/opannotate/assembly_view.h \
	utils/opannotate/gaps.c \
	utils/opannotate/gaps.h \
	utils/opannotate/listing.c \
	utils/opannotate/listing.h \
	utils/opannotate/main.c \
	utils/opannotate/objdump.c \
	utils/opannotate/objdump.h \
	utils/opannotate/output_dir.c \
	utils/opannotate/output_dir.h \
	utils/opannotate/source_view.c \
	utils/opannotate/source_view.h \
	utils/opannotate/sources.c \
	utils/opannotate/sources.h \
	utils/request.c \
	utils/request.h
bin_opannotate_LDADD = utils/libreport.a -lopcodes $(SYMBOL_LIBS) $(STORE_LIBS) $(BASE_LIBS)

bin_PROGRAMS += bin/oparchive
dist_man_MANS += docs/man/oparchive.1
bin_oparchive_SOURCES = \
	utils/oparchive/archive.c \
	utils/oparchive/archive.h \
	utils/oparchive/binaries.c \
	utils/oparchive/binaries.h \
	utils/oparchive/main.c \
	utils/oparchive/samples.c \
	utils/oparchive/samples.h \
	utils/oparchive/tree.c \
	utils/oparchive/tree.h \
	utils/request.c \
	utils/request.h
bin_oparchive_LDADD = utils/libreport.a $(SYMBOL_LIBS) $(STORE_LIBS) $(BASE_LIBS)

bin_PROGRAMS += bin/opcontrol
dist_man_MANS += docs/man/opcontrol.1
bin_opcontrol_SOURCES = \
	utils/opcontrol/client.c \
	utils/opcontrol/client.h \
	utils/opcontrol/daemonrc.c \
	utils/opcontrol/daemonrc.h \
	utils/opcontrol/doctor.c \
	utils/opcontrol/doctor.h \
	utils/opcontrol/events.c \
	utils/opcontrol/events.h \
	utils/opcontrol/init.c \
	utils/opcontrol/init.h \
	utils/opcontrol/main.c \
	utils/opcontrol/setup.c \
	utils/opcontrol/setup.h \
	utils/opcontrol/status.c \
	utils/opcontrol/status.h \
	utils/opcontrol/verify.c \
	utils/opcontrol/verify.h
bin_opcontrol_LDADD = utils/libreport.a libop/libwalk.a $(SYMBOL_LIBS) $(STORE_LIBS) $(BASE_LIBS) \
	$(JSON_LIBS)

bin_PROGRAMS += bin/operf
dist_man_MANS += docs/man/operf.1
bin_operf_SOURCES = utils/operf/main.c utils/operf/workload.c utils/operf/workload.h
bin_operf_SOURCES += \
	utils/operf/objects.c \
	utils/operf/objects.h \
	utils/operf/probe_plan.c \
	utils/operf/probe_plan.h \
	utils/operf/prober.c \
	utils/operf/prober.h \
	utils/operf/stepper.c \
	utils/operf/stepper.h \
	utils/operf/trace.c \
	utils/operf/trace.h \
	utils/operf/tracer.c \
	utils/operf/tracer.h
bin_operf_LDADD = $(TRACE_LIBS) $(RECORDER_LIBS) $(SYMBOL_LIBS) $(STORE_LIBS) $(BASE_LIBS)

bin_PROGRAMS += bin/opgprof
dist_man_MANS += docs/man/opgprof.1
bin_opgprof_SOURCES = \
	utils/opgprof/gmon.c \
	utils/opgprof/gmon.h \
	utils/opgprof/main.c \
	utils/opgprof/subject.c \
	utils/opgprof/subject.h \
	utils/opgprof/tally.c \
	utils/opgprof/tally.h \
	utils/request.c \
	utils/request.h
bin_opgprof_LDADD = utils/libreport.a $(SYMBOL_LIBS) $(STORE_LIBS) $(BASE_LIBS)

bin_PROGRAMS += bin/opreport
dist_man_MANS += docs/man/opreport.1
bin_opreport_SOURCES = \
	utils/opreport/arguments.c \
	utils/opreport/arguments.h \
	utils/opreport/conflicts.c \
	utils/opreport/conflicts.h \
	utils/opreport/main.c \
	utils/request.c \
	utils/request.h
bin_opreport_LDADD = utils/libreport.a $(PPROF_LIBS) $(SYMBOL_LIBS) $(STORE_LIBS) $(BASE_LIBS) \
	$(JSON_LIBS)
