OUTPUT_FORMAT(binary)
SECTIONS { . = 0x7c00; .all : { *(.boot) *(.text*) *(.rodata*) *(.data*) *(.bss*) . = ALIGN(512); } =0 /DISCARD/ : { *(*) } }
