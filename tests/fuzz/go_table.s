/* The table of a Go 1.18 program with one function. The smallest real one has a megabyte. */
	.text
text:	.zero 64

	.section .gopclntab, "a"
	.balign 8
table:	.long 0xfffffff0
	.byte 0, 0, 1, 8
	.quad 1, 1, 0, names - table, units - table, files - table, values - table, functions - table
names:	.asciz "main.main"
units:	.long 0
files:	.asciz "/main.go"
values:	.byte 0, 2, 64, 0, 20, 32, 2, 32, 0
functions:
	.long 0, 12, 64
	/* Start, name, three that are skipped, files, lines, tables, unit, flags, and the tables. */
	.long 0, 0, 0, 0, 0, 1, 4, 3, 0, 0, 0, 0, 1

	.data
	.balign 8
	.quad table, names
	.zero 18 * 8
	.quad text, text + 64, text

	.section .note.GNU-stack, "", %progbits
