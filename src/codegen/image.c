#include "codegen/image.h"

#include "debuginfo/object.h"
#include "runtime/base.h"

#include <libelf.h>
#include <string.h>

enum {
    PAGE = 4096,
};

#define NOT_LOADED UINT64_MAX

struct input {
    Elf *elf;
    uint64_t *offsets; /* in the image, by section */
    const Elf64_Sym *symbols;
    size_t symbol_count, names;
};

static void open_input(struct arena *arena, struct input *input, struct object_code object)
{
    input->elf = elf_memory(arena_copy(arena, object.bytes, object.size), object.size);
    size_t count = 0;
    elf_getshdrnum(input->elf, &count);
    input->offsets =
        memset(arena_alloc(arena, count * sizeof(uint64_t)), 0xff, count * sizeof(uint64_t));
    EACH_SECTION (section, input->elf) {
        const Elf64_Shdr *header = elf64_getshdr(section);
        if (header->sh_type == SHT_SYMTAB) {
            input->symbols = elf_getdata(section, NULL)->d_buf;
            input->symbol_count = header->sh_size / sizeof(Elf64_Sym);
            input->names = header->sh_link;
        }
    }
}

static uint64_t place_sections(struct input *inputs, size_t count, Elf64_Word type, uint64_t end)
{
    for (size_t i = 0; i < count; i++) {
        EACH_SECTION (section, inputs[i].elf) {
            const Elf64_Shdr *header = elf64_getshdr(section);
            if (header->sh_type != type || !(header->sh_flags & SHF_ALLOC))
                continue;
            end = inputs[i].offsets[elf_ndxscn(section)] =
                rt_round_up(end, MAX(header->sh_addralign, 1));
            end += header->sh_size;
        }
    }
    return rt_round_up(end, PAGE);
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct image_symbol *)a)->name, ((const struct image_symbol *)b)->name);
}

static void load(struct arena *arena, const struct input *input, struct image *image)
{
    EACH_SECTION (section, input->elf) {
        uint64_t offset = input->offsets[elf_ndxscn(section)];
        const Elf_Data *data = elf_getdata(section, NULL);
        if (offset < image->size && data && data->d_buf)
            memcpy(image->bytes + offset, data->d_buf, data->d_size);
    }
    for (const Elf64_Sym *symbol = input->symbols; symbol < input->symbols + input->symbol_count;
         symbol++)
        if (ELF64_ST_BIND(symbol->st_info) == STB_GLOBAL && symbol->st_shndx != SHN_UNDEF)
            VEC_PUSH(arena, &image->symbols,
                     (struct image_symbol){
                         arena_strdup(arena, elf_strptr(input->elf, input->names, symbol->st_name)),
                         input->offsets[symbol->st_shndx] + symbol->st_value});
}

static bool relocate(const struct input *input, struct image *image, GError **error)
{
    EACH_SECTION (section, input->elf) {
        const Elf64_Shdr *header = elf64_getshdr(section);
        if (header->sh_type != SHT_RELA || input->offsets[header->sh_info] == NOT_LOADED)
            continue;
        const Elf64_Rela *relocations = elf_getdata(section, NULL)->d_buf;
        for (size_t i = 0; i < header->sh_size / sizeof *relocations; i++) {
            const Elf64_Sym *symbol = &input->symbols[ELF64_R_SYM(relocations[i].r_info)];
            const char *name = elf_strptr(input->elf, input->names, symbol->st_name);
            uint64_t type = ELF64_R_TYPE(relocations[i].r_info);
            uint64_t target = symbol->st_shndx == SHN_UNDEF
                                  ? image_symbol(image, name)
                                  : input->offsets[symbol->st_shndx] + symbol->st_value;
            if (target == NOT_LOADED || (type != R_X86_64_PC32 && type != R_X86_64_PLT32))
                return fail(error, "internal error: cannot link to '%s'", name);
            uint64_t place = input->offsets[header->sh_info] + relocations[i].r_offset;
            uint32_t distance = (uint32_t)(target + (uint64_t)relocations[i].r_addend - place);
            memcpy(image->bytes + place, &distance, sizeof distance);
        }
    }
    return true;
}

bool image_link(struct arena *arena, const struct object_code *objects, size_t count,
                struct image *image, GError **error)
{
    elf_version(EV_CURRENT);
    struct input *inputs = arena_alloc(arena, count * sizeof *inputs);
    for (size_t i = 0; i < count; i++)
        open_input(arena, &inputs[i], objects[i]);
    *image = (struct image){.size = place_sections(inputs, count, SHT_PROGBITS, 0)};
    image->data_size = place_sections(inputs, count, SHT_NOBITS, image->size) - image->size;
    image->bytes = arena_alloc(arena, image->size);
    for (size_t i = 0; i < count; i++)
        load(arena, &inputs[i], image);
    if (image->symbols.count)
        qsort(image->symbols.items, image->symbols.count, sizeof(struct image_symbol), by_name);

    bool linked = true;
    for (size_t i = 0; i < count; i++) {
        linked = linked && relocate(&inputs[i], image, error);
        elf_end(inputs[i].elf);
    }
    return linked;
}

uint64_t image_symbol(const struct image *image, const char *name)
{
    if (!image->symbols.count)
        return NOT_LOADED;
    const struct image_symbol *symbol =
        bsearch(&(struct image_symbol){.name = name}, image->symbols.items, image->symbols.count,
                sizeof *symbol, by_name);
    return symbol ? symbol->offset : NOT_LOADED;
}
