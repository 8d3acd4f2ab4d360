/* The `@` operators, most of which read statistics. */
#include "lang/stap/elaborate.h"

#include <string.h>

static const char *const extractors[] = {
    [RT_COUNT] = "@count",
    [RT_SUM] = "@sum",
    [RT_MIN] = "@min",
    [RT_MAX] = "@max",
    [RT_AVERAGE] = "@avg",
    [RT_VARIANCE] = "@variance",
    NULL,
};
static const char *const histograms[] = {"@hist_log", "@hist_linear", NULL};
static const char *const typed_operators[] = {"@cast",  "@var",    "@entry",  "@perf",
                                              "@const", "@kderef", "@uderef", NULL};

bool stap_is_operator(const char *name)
{
    g_autofree char *word = g_strconcat("@", name, NULL);
    return g_strv_contains(extractors, word) || g_strv_contains(histograms, word) ||
           g_strv_contains(typed_operators, word) || strcmp(name, "defined") == 0;
}

bool find_extractor(const char *name, enum rt_extractor *extractor)
{
    for (*extractor = 0; extractors[*extractor]; (*extractor)++)
        if (strcmp(extractors[*extractor], name) == 0)
            return true;
    return false;
}

bool is_histogram(const struct node *node)
{
    return node->kind == NODE_AT_CALL && g_strv_contains(histograms, node->text);
}

static struct expr *extract(struct scope *scope, const struct node *node,
                            enum rt_extractor extractor)
{
    struct expr *expr = ARENA_NEW(scope->arena, struct expr, .kind = EXPR_EXTRACT,
                                  .span = span_in(scope, node), .state.extractor = extractor);
    if (!translate_access(scope, node->children.items[0], ACCESS_READS | ACCESS_NEEDS_GLOBAL,
                          &expr->state.access))
        return unavailable(scope, expr->span, "");
    expr->state.access.variable->needs_variance |= extractor == RT_VARIANCE;
    return expr;
}

static bool linear_shape(struct scope *scope, const struct node *node, struct rt_histogram *shape)
{
    int64_t bounds[3];
    for (size_t i = 0; i < G_N_ELEMENTS(bounds); i++) {
        const struct expr *bound = translate_expr(scope, node->children.items[i + 1]);
        if (bound->kind != EXPR_NUMBER)
            return !reject(scope, node->children.items[i + 1], "bad-histogram",
                           "a histogram's bounds and step must be literal numbers");
        bounds[i] = bound->number;
    }
    if (bounds[2] <= 0 || bounds[1] < bounds[0])
        return !reject(scope, node, "bad-histogram",
                       "a histogram's bounds must be in order, and its step above 0");
    uint64_t steps = ((uint64_t)bounds[1] - (uint64_t)bounds[0]) / (uint64_t)bounds[2];
    *shape = (struct rt_histogram){bounds[0], bounds[1], (uint64_t)bounds[2], steps + 3};
    return steps <= RT_MOST_BUCKETS - 3 || !reject(scope, node, "bad-histogram",
                                                   "a histogram has at most %d buckets, counting "
                                                   "the two outside its range; use a larger step",
                                                   RT_MOST_BUCKETS);
}

/* Gives the count in `bucket`, or if that is NULL the printed table. */
struct expr *translate_histogram(struct scope *scope, const struct node *node, struct expr *bucket)
{
    bool is_linear = strcmp(node->text, "@hist_linear") == 0;
    struct rt_histogram shape = {.buckets = RT_MOST_BUCKETS};
    if (node->children.count != (is_linear ? 4 : 1))
        return reject(scope, node, "wrong-arguments", "write this as %s(STATISTIC%s)", node->text,
                      is_linear ? ", LOW, HIGH, STEP" : "");
    struct expr *expr = extract(scope, node, bucket ? RT_BUCKET : RT_HISTOGRAM);
    if (expr->kind != EXPR_EXTRACT || (is_linear && !linear_shape(scope, node, &shape)))
        return unavailable(scope, expr->span, "");
    expr->state.value = bucket;

    struct symbol *symbol = symbol_of(expr->state.access.variable);
    if (!symbol->histogram_at.source) {
        symbol->histogram_at = expr->span;
        symbol->variable.histogram = shape;
    } else if (memcmp(&shape, &symbol->variable.histogram, sizeof shape) != 0) {
        reject(scope, node, "bad-histogram", "'%s' can have only one kind of histogram",
               symbol->variable.name);
        diag_note(scope->elaboration->diag, symbol->histogram_at, "it has another here");
    }
    return expr;
}

static struct expr *reject_unknown(struct scope *scope, const struct node *node)
{
    struct suggestions close = {.wanted = node->text};
    for (const char *const *const *names = (const char *const *[]){extractors, histograms, NULL};
         *names; names++)
        for (const char *const *name = *names; *name; name++)
            suggest(&close, *name);
    VEC_EACH (macro, &scope->file->macro_names)
        suggest(&close, macro);
    struct expr *expr = reject(scope, node, "unknown-macro",
                               "'%s' is no operator, nor a macro that is defined before here%s",
                               node->text, suggestions_text(scope->arena, &close));
    library_blame(scope->elaboration->script, node->text + 1);
    return expr;
}

struct expr *translate_at_call(struct scope *scope, const struct node *node)
{
    enum rt_extractor extractor;
    size_t count = node->children.count;
    bool is_defined = strcmp(node->text, "@defined") == 0;
    if (is_histogram(node))
        return reject(scope, node, "bad-histogram",
                      "a histogram can only be indexed, visited by foreach, or be the one argument "
                      "of print, println or sprint");
    if (g_strv_contains(typed_operators, node->text))
        return translate_context(scope, node);
    if (!find_extractor(node->text, &extractor) && !is_defined)
        return reject_unknown(scope, node);
    /* @variance's second argument asks for precision, and the result is exact anyway. */
    if (count != 1 && !(count == 2 && extractor == RT_VARIANCE))
        return reject(scope, node, "wrong-arguments", "%s takes one argument", node->text);
    if (!is_defined)
        return extract(scope, node, extractor);
    size_t before = scope->elaboration->unavailable;
    translate_expr(scope, node->children.items[0]);
    return expr_number(scope->arena, span_in(scope, node),
                       scope->elaboration->unavailable == before);
}
