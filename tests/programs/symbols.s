# Symbols of every awkward kind, for x86-64.
	.text
	.macro function name, size
	.globl \name
	.type \name, @function
	.size \name, \size
\name:
	.endm

	function __alias, 16
	function alias_longer, 16
	function alias, 16
	function a, 4
	.fill 16, 1, 0x90
	.fill 16, 1, 0xcc

	function outer, 48
	.fill 16, 1, 0x90
	function inner, 16
label_within:
	.fill 48, 1, 0x90

label:
	.fill 16, 1, 0x90
.Lnameless:
	.cfi_startproc
	.fill 16, 1, 0x90
	.cfi_endproc
.Lshared:
	.cfi_startproc
	.fill 16, 1, 0x90
	.cfi_endproc

	function jumper, 9
	endbr64
	{disp32} jmp .Lnameless
	function one_of_two, 2
	jmp .Lshared
	function two_of_two, 2
	jmp .Lshared
