// Finds the sections that answer a query, best first. It knows nothing of the page.
/* global Stemmer, stopwords -- from Sphinx's language_data.js */
"use strict";
{
  // Letters and digits part, so that "fig7" is "Fig. 7".
  const WORD = /[\p{L}\p{M}]+|\d+(?:\.\d+)?/gu;
  const SAME = new Map(
    Object.entries({ figure: "fig", figures: "fig", equation: "eq", ρ: "rho", φ: "phi" }),
  );
  const SHORTEST_PREFIX = 4;
  const WEIGHTS = { heading: 3, title: 1, phrase: 4, term: 100, partOfTerm: 8 };
  const USUAL_LENGTH = 150; // words in a section

  const stemmer = new Stemmer();
  const stems = new Map();

  function stemOf(word) {
    if (!stems.has(word)) {
      const plain = word.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
      stems.set(word, SAME.get(plain) ?? stemmer.stemWord(plain));
    }
    return stems.get(word);
  }

  /** The words that count, each with its stem and its place in `text`. */
  function wordsOf(text) {
    return [...text.matchAll(WORD)]
      .filter(([word]) => !stopwords.includes(word.toLowerCase()))
      .map(({ 0: word, index }) => ({ stem: stemOf(word), from: index, to: index + word.length }));
  }

  /** A word that the book lacks may be the start of one. "Mode" is not the start of "model". */
  function queryOf(text, known) {
    const mayGoOn = (stem) => stem.length >= SHORTEST_PREFIX && !known.has(stem);
    return wordsOf(text).map(({ stem }) => ({ stem, open: mayGoOn(stem) }));
  }

  const fits = (word, { stem, open }) => (open ? word?.stem.startsWith(stem) : word?.stem === stem);
  const count = (words, wanted) => words.filter((word) => fits(word, wanted)).length;

  function phraseAt(words, query) {
    return words.findIndex((_, k) => query.every((wanted, j) => fits(words[k + j], wanted)));
  }

  /** Zero unless the section has every word. Repeats count for less and less, as in BM25. */
  function scoreOf([words, headingWords, titleWords], query) {
    let score = 0;
    for (const wanted of query) {
      const repeats = count(words, wanted);
      const own =
        (2 * repeats) / (repeats + 0.5 + words.length / USUAL_LENGTH) +
        WEIGHTS.heading * Math.min(count(headingWords, wanted), 1) +
        WEIGHTS.title * Math.min(count(titleWords, wanted), 1);
      if (!own) return 0;
      score += own / query.length;
    }
    const hasPhrase = (part) => phraseAt(part, query) >= 0;
    if (hasPhrase(headingWords)) score += (WEIGHTS.heading * query.length) / headingWords.length;
    return score + (hasPhrase(words) || hasPhrase(headingWords) ? WEIGHTS.phrase : 0);
  }

  /** How well the query names an entry of the book's index. */
  function termScore({ names }, query) {
    const scores = names.map(wordsOf).map((name) => {
      if (phraseAt(name, query) < 0) return 0;
      const share = query.length / name.length;
      return share === 1 ? WEIGHTS.term : WEIGHTS.partOfTerm * share;
    });
    return Math.max(...scores);
  }

  /** The words of `text` that match, and the place of the best of them. */
  function matchesIn(text, query) {
    const words = wordsOf(text);
    const marks = words.filter((word) => query.some((wanted) => fits(word, wanted)));
    return { text, marks, centre: (words[phraseAt(words, query)] ?? marks[0])?.from ?? 0 };
  }

  /** One result for each page: its best section, with a bonus if the index points there. */
  function rank({ sections, terms }, text) {
    const read = sections.map((part) => [part.text, part.heading, part.title].map(wordsOf));
    const query = queryOf(text, new Set(read.flat(2).map(({ stem }) => stem)));
    if (!query.length) return [];
    const best = new Map();
    const offer = (result) => {
      if (result.score > (best.get(result.page)?.score ?? 0)) best.set(result.page, result);
    };
    const scored = sections.map((section, k) => ({ ...section, score: scoreOf(read[k], query) }));
    scored.forEach(offer);

    for (const term of terms) {
      const bonus = termScore(term, query);
      const [page, anchor] = term.url.split("#");
      const onPage = scored.filter((section) => section.page === page);
      if (!bonus || !onPage.length) continue;
      const top = onPage.reduce((a, b) => (b.score > a.score ? b : a));
      const section = onPage.find((each) => each.anchor === anchor) ?? top;
      const result = { ...section, score: top.score + bonus };
      // A page need not spell out a figure's number, so the index's own words stand in.
      if (term.note) result.text = `${term.names.join(", ")}: ${term.note}.`;
      offer(term.note && !anchor ? { ...result, anchor: "" } : result);
    }
    return [...best.values()]
      .sort((a, b) => b.score - a.score)
      .map((result) => ({ ...result, ...matchesIn(result.text, query) }));
  }

  Object.assign(globalThis.ctSearch, { rank });
}
