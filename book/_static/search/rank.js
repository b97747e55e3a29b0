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
  const WEIGHTS = { heading: 3, title: 1, phrase: 4, prefix: 0.4, term: 100, partOfTerm: 8 };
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

  function likeness({ stem }, wanted) {
    if (stem === wanted) return 1;
    return wanted.length >= SHORTEST_PREFIX && stem.startsWith(wanted) ? WEIGHTS.prefix : 0;
  }

  const count = (words, wanted) => words.reduce((sum, word) => sum + likeness(word, wanted), 0);

  function phraseAt(words, query) {
    const fits = (word, wanted) => word && likeness(word, wanted);
    return words.findIndex((_, k) => query.every((wanted, j) => fits(words[k + j], wanted)));
  }

  /** Zero unless the section has every word. Repeats count for less and less, as in BM25. */
  function scoreOf({ words, headingWords, titleWords }, query) {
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
      const whole = name.length === query.length && name.every((w, k) => w.stem === query[k]);
      return whole ? WEIGHTS.term : (WEIGHTS.partOfTerm * query.length) / name.length;
    });
    return Math.max(...scores);
  }

  /** The words of `text` that match, and the place of the best of them. */
  function matchesIn(text, query) {
    const words = wordsOf(text);
    const marks = words.filter((word) => query.some((wanted) => likeness(word, wanted)));
    return { text, marks, centre: (words[phraseAt(words, query)] ?? marks[0])?.from ?? 0 };
  }

  /** One result for each page: its best section, with a bonus if the index points there. */
  function rank({ sections, terms }, text) {
    const query = wordsOf(text).map(({ stem }) => stem);
    if (!query.length) return [];
    const best = new Map();
    const offer = (result) => {
      if (result.score > (best.get(result.page)?.score ?? 0)) best.set(result.page, result);
    };
    const scored = sections.map((section) => {
      const parts = [section.text, section.heading, section.title].map(wordsOf);
      const [words, headingWords, titleWords] = parts;
      return { ...section, score: scoreOf({ words, headingWords, titleWords }, query) };
    });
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
