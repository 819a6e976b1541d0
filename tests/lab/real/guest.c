/* The lab's guest. It runs in real mode on the BIOS, and needs no kernel. Once a second it:
 * - reads sector 32 of each disk, writes a rising counter there, and reads it back;
 * - broadcasts a DHCP discover on each NE2000 card, which OVN answers on the same host. It sends nothing else;
 * - prints a line such as "boot=1f3a tick=7 disk0=107 net0=10.77.0.5" on the serial console.
 * A disk shows TWO_WRITERS if another guest has written to it since the last second.
 * The BIOS knows only the boot disk. */
asm(".section .boot,\"ax\"\n.code16\n"
    "cli; xor %eax,%eax; mov %ax,%ds; mov %ax,%es; mov %ax,%ss; mov $0x7c00,%esp; sti; cld\n"
    "mov $0x020f,%ax; mov $2,%cx; xor %dh,%dh; mov $0x7e00,%bx; int $0x13; ljmp $0,$main\n"
    /* Glance, Cinder and Nova refuse an image that has a boot signature but no partition. */
    ".org 446\n.byte 0x80, 0, 2, 0, 0xda, 0, 0, 0\n.long 1, 2047\n"
    ".org 510\n.word 0xaa55\n.text\n.code16gcc\n");

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;

static void out(u16 port, u8 value) { asm volatile("outb %0,%1" ::"a"(value), "d"(port)); }
static u8 in(u16 port) { u8 value; asm volatile("inb %1,%0" : "=a"(value) : "d"(port)); return value; }
static void text(const char *s) { while (*s) out(0x3f8, *s++); }
static void number(u32 n, u32 base) { if (n >= base) number(n / base, base); out(0x3f8, "0123456789abcdef"[n % base]); }
static void sleep(int ticks) { while (ticks--) asm volatile("hlt"); }

static u32 pci(int slot, int reg) {
    u32 value;
    asm volatile("outl %0,%w1" ::"a"(0x80000000 | slot << 11 | reg), "d"(0xcf8));
    asm volatile("inl %w1,%0" : "=a"(value) : "d"(0xcfc));
    return value;
}

static volatile u32 sector[128] __attribute__((aligned(512)));

static int transfer(int disk, u16 function) {
    volatile struct { u16 size, count, offset, segment; u32 low, high; } request = {16, 1, (u16)(u32)sector, 0, 32, 0};
    asm volatile("int $0x13" : "+a"(function) : "d"(0x80 + disk), "S"(&request) : "memory", "cc");
    return function >> 8;
}

static void check_disk(int disk, u32 boot) {
    static u8 written[8];
    text(" disk"), number(disk, 10), text("=");
    if (transfer(disk, 0x4200)) return text("ERR");
    if (written[disk] && sector[1] != boot) text("TWO_WRITERS:");
    u32 counter = ++sector[0];
    sector[1] = boot;
    if (transfer(disk, 0x4300)) return text("ERR");
    written[disk] = 1, sector[0] = 0;
    if (transfer(disk, 0x4200) || sector[0] != counter) return text("ERR");
    number(counter, 10);
}

static void dma(u16 io, u16 address, u16 size, u8 command) {
    out(io + 8, address), out(io + 9, address >> 8), out(io + 10, size), out(io + 11, size >> 8), out(io, command);
}

static void check_card(int card, u16 io) {
    static u8 frame[300] = {255, 255, 255, 255, 255, 255, [12] = 8, 0, 0x45, 0, 1, 30, [22] = 64, 17, 0x79, 0xd0,
                            [30] = 255, 255, 255, 255, 0, 68, 0, 67, 1, 10, 0, 0, 1, 1, 6, 0, 1, 2, 3, 4,
                            [278] = 99, 130, 83, 99, 53, 1, 1, 255};
    u8 answer[66];
    out(io, 0x21), out(io + 14, 0x48), out(io + 12, 0), out(io + 13, 0), out(io + 7, 255), out(io + 15, 0);
    out(io + 1, 0x46), out(io + 2, 0x80), out(io + 3, 0x7f);
    dma(io, 0, 12, 0x09);
    for (int i = 0; i < 6; i++) frame[6 + i] = frame[70 + i] = in(io + 16), in(io + 16);
    out(io, 0x61);
    for (int i = 0; i < 6; i++) out(io + 1 + i, frame[6 + i]);
    out(io + 7, 0x46), out(io, 0x22);
    dma(io, 0x4000, sizeof frame, 0x12);
    for (u32 i = 0; i < sizeof frame; i++) out(io + 16, frame[i]);
    out(io + 4, 0x40), out(io + 5, sizeof frame & 255), out(io + 6, sizeof frame >> 8), out(io, 0x26);
    text(" net"), number(card, 10), text("=");
    for (int wait = 0; wait < 30 && !(in(io + 7) & 1); wait++) sleep(1);
    if (!(in(io + 7) & 1)) return text("ERR");
    dma(io, 0x4600, sizeof answer, 0x0a);
    for (u32 i = 0; i < sizeof answer; i++) answer[i] = in(io + 16);
    for (int i = 0; i < 4; i++) number(answer[62 + i], 10), text(i < 3 ? "." : "");
}

void main(void) {
    u32 boot, disks;
    asm volatile("rdtsc" : "=a"(boot)::"edx");
    asm volatile("movzbl 0x475,%0" : "=r"(disks));
    for (u32 tick = 1;; tick++) {
        text("boot="), number(boot, 16), text(" tick="), number(tick, 10);
        for (u32 disk = 0; disk < disks; disk++) check_disk(disk, boot);
        for (int slot = 0, card = 0; slot < 32; slot++)
            if (pci(slot, 0) == 0x802910ec) check_card(card++, pci(slot, 16) & ~3);
        text("\n");
        sleep(18);
    }
}
