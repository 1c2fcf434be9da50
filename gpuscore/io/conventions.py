"""The titles, ids and labels that other tools write, as case-insensitive patterns that must match in full."""

import re
from typing import NamedTuple


def _compile_pattern(*alternatives: str) -> re.Pattern[str]:
    return re.compile("|".join(alternatives), re.IGNORECASE)


def normalize_title(title: str) -> str:
    """Remove case and punctuation, which R and spreadsheets change."""
    return re.sub(r"[\W_]", "", title).lower()


def is_titled(pattern: re.Pattern[str], title: str) -> bool:
    return pattern.fullmatch(normalize_title(title)) is not None


# Column titles, normalized.
GENE_ID = _compile_pattern(
    "(ensembl|entrez|ncbi)?(gene|probe(set)?|protein|feature|transcript|metabolite|compound|mirna|cpg)?"
    "(id|identifier|name|symbol)?s?(?<=.)|accession|uniprot(id)?|locus(tag|id)?|y?orf|uid|trackingid|otu(id)?",
    "targetid|ilmnid|idref|(hybridization|compositeelement|reporter)ref|hugosymbol|phenotypeid|pid|peak(id|name)?",
    "majorityproteinids|(pg)?proteingroups?|precursorid|pgproteinaccessions|olinkid|assay",
)
SAMPLE_ID = _compile_pattern(
    "(sample|patient|subject|specimen|case|array|library|cell)(id|name|identifier|no|number)?s?|barcode|variable",
    "(source|assay)name|arraydatafile|run|r?filename|rawfile|(bcr)?(patient|sample|aliquot)barcode|(case)?submitterid",
)
ANY_ID = _compile_pattern(GENE_ID.pattern, SAMPLE_ID.pattern)
ROW_NUMBER = _compile_pattern(r"|x\d?|v1|1|unnamed\d+|index|level0|row(names?|number|num|id)?s?|n[or]|sno")
CHROMOSOME = _compile_pattern("chr(om(osome)?)?|seqnames?")
#: Columns in which + or true marks a row that is not a gene.
FLAG = _compile_pattern("reverse|(potential|is)?contaminant|onlyidentifiedbysite|(is)?decoy")
#: Columns that may be numeric, but describe a gene.
ANNOTATION = _compile_pattern(
    "(gene|tx|transcript|chrom|thick|eff(ective)?)?(start|end|stop|length|width)(bp|position)?|strand|pos(ition)?",
    "log2?(fc|foldchange|cpm)|foldchange|lfcse|(adj)?p(val(ue)?|adj)|q(val(ue)?)|fdr|aveexpr|basemean|stat|mean|tss",
    "average|total|sum|gc(content|percent)?|entrez(gene)?(id)?|(ncbi)?gene(id)?|id|probe(set)?id|row(id)?|index",
    f"g(weight|order)|unnamed0|n(proteotypic)?sequences|proteotypic|precursor(charge|mz)|{CHROMOSOME.pattern}",
    f"mapinfo|chromosomename|{FLAG.pattern}",
)
#: Columns that are named after a quantity alone, as in the file of one sample.
QUANTITY = _compile_pattern(
    "(raw|read|est|expected|normali[sz]ed)?counts?|numreads|(pme)?(tpm|[fr]pkm|cpm).*|isopct|coverage|scaledestimate",
    "readspermillion.*|(tpm|fpkm|fpkmuq)?unstranded|stranded(first|second)|values?|expression|abundance|signal|npx",
    "abscall|detection(p(val(ue)?)?)?|beadstd(err|ev)|avgnbeads|(pg|precursor|genes)(quantity|normalised|maxlfq)",
    "(total|unique|razor)?intensity",
)
#: The pairs of columns of a sample sheet that together make a sample's id.
SPLIT_IDS = (("sentrix(id|barcode)a?", "sentrixpositiona?"), ("slide|chip(id)?", "array|position"))

# Row ids.
COUNTER_ROW = _compile_pattern(
    "(X?_+)?(no_feature|ambiguous(_readpair_position)?|too_low_aQual|not_aligned|alignment_not_unique)",  # HTSeq
    "X?_(empty|lowaqual|notaligned)|N_(unmapped|multimapping|noFeature|ambiguous)",  # DEXSeq and STAR
    "Unassigned_(Unmapped|Ambiguity|MultiMapping|NoFeatures|MappingQuality|Duplicate|Secondary|Chimera)",
    r"(?-i:(READS_)?UNMAPPED|UNINTEGRATED|UNGROUPED)(\|.*)?",  # HUMAnN
)
DECOY_ROW = _compile_pattern(
    r"(((sp|tr)\|)?(REV__|CON__|(rev|contam|decoy)_(sp|tr)\||(?-i:Cont_|contam_|DECOY_|cRAP-))[^;]*;?)+"
)
SUMMARY_ROW = _compile_pattern("(grand )?totals?:?|sum|mean|average")
LABEL_ROW = _compile_pattern(
    "(class|group|sample)?[ _.]?(labels?|class(es)?|groups?|type)|condition|batch|phenotype|treatment|outcome|response",
    "status|diagnosis|disease|subtype|cohort|target|genotype|gender|tissue|(injection|run)[ _.]?order",
    "(?-i:[Aa]ge|[Ss]ex|[Tt]ime|[Dd]ose)",
)
#: The line above the table, in one of Illumina's files of several sections.
SECTION_ROW = _compile_pattern(r"\[(\w+_)?data\]|\[(sample|group) \w+ profile\]")

# Labels in a sample table. The ambiguous ones are missing unless the column would be left with a single class.
MISSING_LABEL = _compile_pattern(
    "not[ _](available|collected|provided|specified|recorded|reported|evaluated)|restricted access|missing: .*|'?--",
    r"\[(not \w+|unknown|discrepancy|pending|completed)\]",
)
AMBIGUOUS_LABEL = _compile_pattern("not[ _]applicable|missing|unknown|unk|not known|[.?]")
#: What a file name has after its sample's name.
FILE_SUFFIXES = (
    r"idat|grn|red|cel|chp|gpr|raw|d|dia|wiff2?|mzml|mzxml|mgf|htrms|aligned\.(sortedbycoord\.|totranscriptome\.)?out"
    r"|readspergene\.out|bam|sam|cram|sorted|dedup|markdup|f(ast)?q|counts?|(genes|isoforms)\.results|sf|gz|bz2|txt"
    "|tsv|csv|tab"
)


class Tool(NamedTuple):
    """A tool that writes several columns per sample."""

    #: Templates of titles, between `|`, with {} for the sample and a space for any punctuation: the measures to
    #: analyse, best first, and those that are dropped when they come with another.
    measures: str
    side_measures: str
    #: Normalized titles that identify the tool's table, and the annotation columns of such a table.
    signature: str = "(?!)"
    annotations: str = "(?!)"


def _expand_affixes(words: str) -> str:
    return "|".join(f"{{}} {word}|{word} {{}}" for word in words.split("|"))


#: Where a table has the measures of several tools, the earlier tool's are taken.
TOOLS = {
    "Illumina": Tool(
        "{} AVG Beta|{} Beta value|" + _expand_affixes("AVG Signal"),
        _expand_affixes("Detection Pval|Detection P value|Detection|detP|BEAD STDERR|BEAD STDEV|Avg NBEADS|NARRAYS")
        + "|{} Signal A|{} Signal B|{} Methylated signal|{} Unmethylated signal|"
        + _expand_affixes("ARRAY STDEV|MIN Signal|MAX Signal"),
        signature="targetid|ilmnid",
        annotations="probeid[ab]?|arrayaddressid|address[ab]id|gi|probestart|genomebuild",
    ),
    "Affymetrix": Tool("{} Signal|{} VALUE", "{} ABS CALL|{} Pval|{} P value|{} Genomic Coordinate|{} Chromosome"),
    "MaxQuant": Tool(
        "Reporter intensity corrected {}|Reporter intensity {}|Ratio H L normalized {}|Ratio H L {}|LFQ intensity {}"
        "|Intensity {}|iBAQ {}",
        "MS MS count {}|Peptides {}|Razor unique peptides {}|Unique peptides {}|Experiment {}|Sequence coverage {}"
        "|Identification type {}|Reporter intensity count {}|Top3 {}|Ratio H L count {}|Ratio H L iso count {}"
        "|Ratio H L variability {}|Ratio H L type {}|Localization prob {}|Score diff {}|Intensity {}___1"
        "|Intensity {}___2|Intensity {}___3",
        signature="(majority)?proteinids|leadingrazorprotein|localizationprob",
        annotations="(razorunique|unique|ibaq)?peptides|peptidecounts.*|numberofproteins|.*sequencecoverage"
        "|molweightkda|sequencelengths?|score|pep|intensity[lmh]?|ibaq|msmscount|.*ids|bestmsms|.*sitepositions",
    ),
    "FragPipe": Tool(
        "{} MaxLFQ Intensity|{} Razor Intensity|{} Intensity",
        "{} Spectral Count|{} Unique Spectral Count|{} Total Spectral Count|{} Razor Spectral Count"
        "|{} Unique Intensity|{} Total Intensity|{} MaxLFQ Unique Intensity|{} MaxLFQ Total Intensity",
        signature="proteinprobability|combined.*(count|peptides)|numberpsm|maxpepprob|referenceintensity",
        annotations="protein(length|probability)|toppeptideprobability|combined.*|coverage|numberpsm|maxpepprob"
        "|referenceintensity|refd?int.*|indistinguishableproteins|summarized.*",
    ),
    "Proteome Discoverer": Tool(
        "Abundances Normalized {}|Abundance {}|Abundances {}|Abundances Scaled {}",
        "Abundances Grouped {}|Abundances Grouped CV {}|Abundances Grouped Count {}|Abundances Count {}"
        "|Abundance Ratio {}|Found in Sample {}",
        signature="checked|master|mwkda|psms|proteinfdrconfidence.*",
        annotations="coverage|(unique|razor)?peptides|psms|aas|mwkda|calcpi|sumpepscore|expqvalue.*|proteingroups",
    ),
    "Spectronaut": Tool(
        "{} PG Quantity|{} PG MS2Quantity|{} PG MS1Quantity|{} PEP Quantity|{} PG IBAQ",
        "{} PG Qvalue|{} PG Cscore|{} PG IsSingleHit|{} PG RunEvidenceCount|{} PG NrOfStrippedSequencesIdentified"
        "|{} PG NrOfPrecursorsIdentified",
        signature="pg(protein(groups|accessions)|genes)",
        annotations="pg(molecularweight|[cpq](score|value)|coverage.*|nrof.*)",
    ),
    "XCMS or MZmine": Tool(
        "{} Peak area|{} Peak height", "", "(row)?mz(med)?", "(row)?(mz|rt|retentiontime)(med|min|max)?|npeaks|mass"
    ),
    "RNA-seq": Tool(
        _expand_affixes(
            "raw counts|raw count|read count|expected count|counts|count|reads|NumReads|normalized counts"
            "|normalized count|normalised counts|norm counts|norm count|TPM|FPKM|RPKM|CPM|logCPM|scaled estimate"
            "|median length normalized"
        ),
        "",
    ),
}
