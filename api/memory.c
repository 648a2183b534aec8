#include "api/memory.h"

#include "vmm/page_map.h"

static void print_bitmap(struct buf *json, const char *key, const struct page_map *map)
{
	buf_printf(json, "\"%s\":[", key);
	for (size_t i = 0; i < map->word_count; i++)
		buf_printf(json, "%s%ju", i ? "," : "", (uintmax_t)map->words[i]);
	buf_printf(json, "]");
}

int memory_get_mappings(struct monitor *monitor, json_t *body, struct reply *reply,
			struct error *err)
{
	buf_printf(&reply->text, "{\"mappings\":");
	ram_describe(vm_ram(monitor->vm), &reply->text);
	buf_printf(&reply->text, "}");
	return 0;
}

int memory_get_resident(struct monitor *monitor, json_t *body, struct reply *reply,
			struct error *err)
{
	struct page_map map;

	if (page_map_resident(&map, monitor->vm, err) < 0)
		return -1;
	buf_printf(&reply->text, "{");
	print_bitmap(&reply->text, "resident", &map);
	buf_printf(&reply->text, ",");
	page_map_keep_empty(&map, monitor->vm);
	print_bitmap(&reply->text, "empty", &map);
	buf_printf(&reply->text, "}");
	free(map.words);
	return 0;
}

int memory_get_dirty(struct monitor *monitor, json_t *body, struct reply *reply, struct error *err)
{
	struct page_map map;

	if (page_map_dirty(&map, monitor->vm, err) < 0)
		return -1;
	buf_printf(&reply->text, "{");
	print_bitmap(&reply->text, "bitmap", &map);
	buf_printf(&reply->text, "}");
	free(map.words);
	return 0;
}
