import edu.anu.spice.Evaluation;
import edu.anu.spice.SceneGraph;
import edu.anu.spice.TupleFilter;
import edu.anu.spice.TupleSet;
import edu.cmu.meteor.aligner.SynonymDictionary;
import java.net.URL;
import java.util.Scanner;

/**
 * Gives ready-made tuples to the jar that pycocoevalcap installs, which then needs no parser.
 * A line in is "PREDICTION\tREFERENCES", each like "a,rel,b;a,red;c". A line out is seven F1s.
 */
class OfficialScorer {
    public static void main(String[] arguments) throws Exception {
        var synonyms = new SynonymDictionary(table("exceptions"), table("synsets"), table("relations"));
        TupleFilter[] kinds = {
            TupleFilter.noFilter, TupleFilter.objectFilter, TupleFilter.attributeFilter,
            TupleFilter.relationFilter, TupleFilter.colorFilter, TupleFilter.cardinalityFilter,
            TupleFilter.sizeFilter,
        };
        for (var lines = new Scanner(System.in, "UTF-8"); lines.hasNextLine(); System.out.println()) {
            String[] sides = lines.nextLine().split("\t");
            SceneGraph predicted = graph(sides[0], synonyms), truth = graph(sides[1], synonyms);
            for (TupleFilter kind : kinds) {
                var score = new Evaluation(new TupleSet(predicted, kind), new TupleSet(truth, kind), true, true);
                System.out.print(score.f + " ");
            }
        }
    }

    static URL table(String name) {
        return SynonymDictionary.class.getResource("/synonym/english." + name);
    }

    static SceneGraph graph(String facts, SynonymDictionary synonyms) {
        var graph = new SceneGraph(synonyms);
        for (String fact : facts.split(";")) {
            String[] parts = fact.split(",");
            if (parts.length == 1) graph.addObject(parts[0]);
            if (parts.length == 2) graph.addAttribute(parts[0], parts[1]);
            if (parts.length == 3) graph.addRelation(parts[0], parts[2], parts[1]);
        }
        return graph;
    }
}
