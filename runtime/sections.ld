/* In the static runtime, a section for each template would be a third of the file. */
SECTIONS {
  .text 0 : { *(.text .text.*) }
  .gcc_except_table 0 : { *(.gcc_except_table .gcc_except_table.*) }
}
