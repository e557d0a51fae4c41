/* The compiled BPF programs, as bytes for libbpf. */
	.section .rodata
	.balign 8
	.globl opd_bpf_object, opd_bpf_object_end
opd_bpf_object:
	.incbin "daemon/bpf/sampler.bpf.o"
opd_bpf_object_end:

	.section .note.GNU-stack, "", %progbits
